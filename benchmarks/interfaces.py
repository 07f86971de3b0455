"""Start-up, the runner's overhead, growth with size, and the cost of the full figures."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pymatreader
import threadpoolctl
from scipy import io
from timing import header, peak_bytes, row, seconds

import spikecore as sc
from spikecore.reproduce import paths, runner
from spikecore.reproduce.execution.workers import perform
from spikecore.reproduce.experiment import REGISTRY

BIN = Path(sys.executable).parent


def command(*words):
    return seconds(lambda: subprocess.run([BIN / words[0], *words[1:]], check=True, capture_output=True), repeats=5)


def start_up(folder):
    X = sc.simulate((200, 200, 200), weight=160, noise=sc.noise.StudentT(3), rng=0).tensor
    io.savemat(folder / "X.mat", {"X": X})
    np.save(folder / "X.npy", X)
    header("interface", "seconds")
    for module in ("scipy.linalg", "spikecore"):
        row(f"`import {module}`", command("python", "-c", f"import {module}"))
    row("`spikecore --help`", command("spikecore", "--help"))
    row("`load_tensor`, 200³ .mat", seconds(lambda: sc.load_tensor(folder / "X.mat")))
    row("`pymatreader.read_mat`, the same file", seconds(lambda: pymatreader.read_mat(folder / "X.mat")))
    row("`load_tensor`, 200³ .npy", seconds(lambda: sc.load_tensor(folder / "X.npy")))
    notebook = ["papermill", paths.NOTEBOOKS / "12_your_data.ipynb", folder / "out.ipynb", "--cwd", folder]
    row("papermill, `12_your_data`, its example", command(*notebook))
    row("papermill, `12_your_data`, 200³", command(*notebook, "-p", "path", folder / "X.mat"))


def throughput(folder):
    plan = partial(REGISTRY["figure4"].plan, "paper", nu=2.1)
    with threadpoolctl.threadpool_limits(1):
        tasks = list(plan(replicates=12).tasks({}))
        perform(tasks[0])
        bare = seconds(lambda: [perform(task) for task in tasks]) / 12
        one = seconds(lambda: runner.run(plan(replicates=12), folder / "one", jobs=1), repeats=1, patience=0) / 12
    runner.run(plan(replicates=4), jobs=2)
    two = seconds(lambda: runner.run(plan(replicates=60), folder / "two", jobs=2), repeats=1, patience=0) / 60
    header("a replicate of Figure 4", "seconds", "replicates a second, against the first row")
    for label, time in [
        ("called directly, one thread", bare),
        ("through the runner and the store", one),
        ("two workers", two),
    ]:
        row(label, time, bare / time)

    header("1,000 replicates on two cores", "hours")
    hours = {}
    for name in ("figure4", "figure5", "figure6", "figure7"):
        hours[name] = seconds(partial(runner.run, REGISTRY[name].plan("paper", replicates=4)), patience=0) * 250 / 3600
        row(name, hours[name])
    row("all four", sum(hours.values()))


def growth():
    """Only the last mode grows, so the Gram matrices keep their size and all costs should be linear."""
    header("150 × 150 × 100 × 4, then × 40", "time grows by", "memory grows by")
    tensors = [sc.simulate((150, 150, 100, n), weight=500, rng=0).tensor for n in (4, 40)]
    for f in (sc.hosvd, sc.power_iteration, sc.tensor_svd, sc.robust_tensor_svd, sc.fit, sc.denoise):
        times, peaks = zip(*((seconds(partial(f, X)), peak_bytes(partial(f, X))) for X in tensors), strict=True)
        row(f"`{f.__name__}`", times[1] / times[0], peaks[1] / peaks[0])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        start_up(Path(folder))
        throughput(Path(folder))
    growth()
