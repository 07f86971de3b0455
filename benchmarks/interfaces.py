"""Tables for files, commands, simulation and the runner."""

import multiprocessing
import re
import resource
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import obvious
import pandas as pd
import pymatreader
import xarray
from inputs import label, planted, sine, spiked
from scipy import io
from timing import header, once, row, seconds, timed

import spikecore as sc
from spikecore.predictions import METHODS
from spikecore.reproduce import runner
from spikecore.reproduce.experiment import REGISTRY

_BIN = Path(sys.executable).parent
# Room for slabs and the threads' buffers, which do not shrink with the tensor.
_LEAST_ALLOWANCE = 2**28


def loaders(sized):
    """`load_tensor` against the usual way to read each format."""
    header("file", "seconds", "rival", "its seconds", "rival / ours", "same values")
    X, short = (spiked(sized((size,) * 3)).tensor for size in (200, 70))
    table = xarray.DataArray(short, dims=list("ijk"), name="X").to_dataframe().reset_index()

    def write_hdf5(file):
        with h5py.File(file, "w") as opened:
            opened["X"] = X

    def read_hdf5(file):
        with h5py.File(file) as opened:
            return opened["X"][...]

    def pivoted(read):
        return lambda file: read(file).set_index(list("ijk")).X.to_xarray().values

    formats = {
        "npz": (partial(np.savez, X=X), "NumPy", lambda file: np.load(file)["X"]),
        "mat": (partial(io.savemat, mdict={"X": X}), "pymatreader", lambda file: pymatreader.read_mat(file)["X"]),
        "h5": (write_hdf5, "h5py", read_hdf5),
        "nc": (xarray.DataArray(X, name="X").to_netcdf, "xarray", lambda file: xarray.load_dataarray(file).values),
        "csv": (partial(table.to_csv, index=False), "pandas and xarray", pivoted(pd.read_csv)),
        "parquet": (table.to_parquet, "pandas and xarray", pivoted(pd.read_parquet)),
    }
    with tempfile.TemporaryDirectory() as folder:
        for suffix, (write, rival, read) in formats.items():
            write(file := Path(folder, f"X.{suffix}"))
            (ours, loaded), (theirs, expected) = timed(partial(sc.load_tensor, file)), timed(partial(read, file))
            row(f"{label(loaded.shape)}, .{suffix}", ours, rival, theirs, theirs / ours, np.allclose(loaded, expected))


def memmap(sized):
    """A mapped .npy file, in a process that may allocate half its size, against the array in memory. Linux only."""
    sample = spiked(shape := sized((420,) * 3))
    allowance = max(sample.tensor.nbytes // 2, _LEAST_ALLOWANCE)
    sizes = f"{label(shape)}: {sample.tensor.nbytes / 1e6:.0f} MB, with {allowance / 1e6:.0f} MB allowed"
    header(sizes, "seconds", "sine", "in memory, seconds", "mapped / in memory")
    with tempfile.TemporaryDirectory() as folder:
        np.save(file := Path(folder, "X.npy"), sample.tensor)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _allow, (allowance,)) as pool:
            for estimator in (sc.hosvd, sc.power_iteration, sc.tensor_svd, sc.robust_tensor_svd, sc.fit):
                name, free = f"`{estimator.__name__}`", once(partial(estimator, sample.tensor))[0]
                try:
                    mapped, factors = pool.submit(_on_file, estimator, file).result()
                except MemoryError:
                    row(name, "out of memory", "", free, "")
                else:
                    row(name, mapped, sine(factors, sample), free, mapped / free)


def _allow(allowance):
    """Limit what is allocated from here on. A file that is mapped read-only does not count."""
    sc.fit(spiked((40, 40, 40)).tensor)  # Load the libraries first.
    held = 1024 * int(re.search(r"VmData:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    resource.setrlimit(resource.RLIMIT_DATA, (held + allowance,) * 2)


def _on_file(estimator, file):
    spent, spike = once(lambda: estimator(sc.load_tensor(file)))
    return spent, spike.factors


def commands(sized):
    """Whole processes, from start to exit, each beside the part of it that cannot be avoided."""

    def process(program, *words):
        return seconds(partial(subprocess.run, [_BIN / program, *words], check=True, capture_output=True))

    header("command", "seconds", "beside", "its seconds", "ratio")
    bare = process("python", "-c", "import numpy")
    for name, spent in [
        ("import spikecore", process("python", "-c", "import spikecore")),
        ("spikecore --help", process("spikecore", "--help")),
    ]:
        row(f"`{name}`", spent, "`import numpy`", bare, spent / bare)
    with tempfile.TemporaryDirectory() as folder:
        for shape in map(sized, [(30, 40, 50), (120,) * 3]):
            np.save(file := Path(folder, "X.npy"), X := planted(shape, 3, sc.noise.StudentT(3))[0])
            spent = process("spikecore", "report", file, "--out", Path(folder, label(shape)))
            bare, model = timed(partial(sc.decompose, X))
            row(f"`spikecore report`, {label(shape)}", spent, f"`decompose` (rank {model.rank})", bare, spent / bare)


def simulation(sized):
    """Drawing noise, and one replicate of Figure 4 through the runner on all cores, against plain NumPy."""
    header("job", "seconds", "NumPy's seconds", "NumPy / ours")
    shape, replicates = sized((400,) * 3), 8
    theirs = seconds(lambda: obvious.pareto(shape, 2.1, np.random.default_rng(0)))
    for dtype in ("float32", "float64"):
        ours = seconds(partial(sc.simulate, shape, weight=0, noise=sc.noise.Pareto(2.1), dtype=dtype))
        row(f"Pareto noise, {label(shape)}, {dtype}", ours, theirs, theirs / ours)
    plan = partial(REGISTRY["figure4"].plan, "paper", nu=2.1, d=shape[0])
    runner.run(plan(replicates=2))  # Start the workers.
    ours = once(lambda: runner.run(plan(replicates=replicates)))[0] / replicates
    theirs = seconds(partial(obvious.figure4_replicate, shape[0], 2.1, 0))
    row(f"a replicate of Figure 4, {label(shape)}", ours, theirs, theirs / ours)


def predictions(sized):
    """`predict` against simulating HOSVD in a cell of Figure 4, timed on 10 of its 1,000 replicates."""
    header("shape", "method", "predict, seconds", "critical_weight, seconds", "1,000 replicates, seconds", "ratio")
    noise = sc.noise.Pareto(3)
    cell = REGISTRY["figure4"].plan("paper", d=sized((400,) * 3)[0], nu=3, estimator="hosvd", replicates=10)
    simulating = 100 * once(partial(runner.run, cell, jobs=1))[0]
    cases = [(sized((400,) * 3), "hosvd")] + [((20_000,) * 3, method) for method in METHODS]
    for number, (shape, method) in enumerate(cases):
        law = sc.noise.StudentT(3) if method == "fit" else noise
        ours = seconds(partial(sc.predict, shape, 3 * shape[0] ** 0.75, law, method))
        compared = ("", "") if number else (simulating, f"{simulating / ours:,.0f}")
        row(label(shape), method, ours, seconds(partial(sc.critical_weight, shape, law, method)), *compared)
