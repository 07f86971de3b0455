"""`spikecore reproduce` as users run it: in other processes, interrupted, and on a real Dask cluster."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pandas as pd
import psutil
import pytest

from spikecore.cli import main

resource = pytest.importorskip("resource", reason="these tests send POSIX signals")

BIN = Path(sys.executable).parent
JOB = ["reproduce", "--only", "figure4", "--rows-only", "-p", "d", "60", "--replicates", "30"]
ROWS = 5 * 2 * 30


@contextmanager
def started(*command, **options):
    with subprocess.Popen([BIN / command[0], *command[1:]], start_new_session=True, text=True, **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def table(out):
    return (
        pd.read_csv(out / "figures/data/figure4.csv")
        .drop(columns="run")
        .sort_values(["nu", "estimator", "replicate"], ignore_index=True)
    )


def wait_for_rows(out, count=10):
    file, deadline = out / "figures/data/figure4.csv", time.monotonic() + 120
    while not (file.exists() and file.read_text().count("\n") > count):
        assert time.monotonic() < deadline, "no rows came"
        time.sleep(0.005)


def wait_for_kernel(run):
    """Return the command's descendants, with a kernel last."""
    while True:
        assert run.poll() is None
        with suppress(psutil.Error):
            family = {
                child: "ipykernel_launcher" in child.cmdline() for child in psutil.Process(run.pid).children(True)
            }
            if any(family.values()):
                return sorted(family, key=family.get)
        time.sleep(0.05)


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def free_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"


@pytest.fixture(scope="module")
def assert_complete(tmp_path_factory):
    """Compare a store with that of one undisturbed worker."""
    reference = tmp_path_factory.mktemp("one worker")
    assert main([*JOB, "--out", str(reference), "--jobs", "1"]) == 0
    assert len(table(reference)) == ROWS
    return lambda out: pd.testing.assert_frame_equal(table(out), table(reference), atol=1e-3)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_goes_on(stop, tmp_path, assert_complete):
    def as_in_a_terminal():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with started(
        "spikecore", *JOB, "--out", tmp_path, "--jobs", "2", stderr=subprocess.PIPE, preexec_fn=as_in_a_terminal
    ) as run:
        wait_for_rows(tmp_path)
        os.killpg(run.pid, stop)
        message = run.communicate(timeout=60)[1]
    assert stop == signal.SIGKILL or (run.returncode == 130 and "finished rows are saved" in message)
    kept = (tmp_path / "figures/data/figure4.csv").read_text().rpartition("\n")[0]
    assert 10 <= kept.count("\n") < ROWS
    assert main([*JOB, "--out", str(tmp_path), "--jobs", "1"]) == 0
    assert (tmp_path / "figures/data/figure4.csv").read_text().startswith(kept)
    assert_complete(tmp_path)


def test_a_full_disk_keeps_the_finished_rows(tmp_path, assert_complete):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))

    with started(
        "spikecore", *JOB, "--out", tmp_path, "--jobs", "1", stderr=subprocess.PIPE, preexec_fn=small_disk
    ) as run:
        assert "rows saved so far are intact" in run.communicate(timeout=120)[1]
    assert run.returncode == 1
    assert 10 < len(table(tmp_path).dropna()) == len(table(tmp_path)) < ROWS
    assert main([*JOB, "--out", str(tmp_path), "--jobs", "1"]) == 0
    assert_complete(tmp_path)


def test_two_runs_share_a_store(tmp_path, assert_complete):
    command = ["spikecore", *JOB, "--out", tmp_path, "--jobs", "1"]
    with started(*command) as first, started(*command) as second:
        assert first.wait(120) == second.wait(120) == 0
    assert_complete(tmp_path)


def test_losing_a_local_worker_loses_nothing(tmp_path, assert_complete):
    with started("spikecore", *JOB, "--out", tmp_path, "--jobs", "2") as run:
        wait_for_rows(tmp_path)
        max(psutil.Process(run.pid).children(), key=lambda child: child.memory_info().rss).kill()
        assert run.wait(120) == 0
    assert_complete(tmp_path)


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("stage", ["rows", "notebooks"])
def test_nothing_outlives_the_command(stop, stage, tmp_path):
    job = [*JOB[:-1], "3000"] if stage == "rows" else ["reproduce", "--only", "01", "--only", "12"]
    with started("spikecore", *job, "--out", tmp_path, "--jobs", "2", stderr=subprocess.DEVNULL) as run:
        if stage == "rows":
            wait_for_rows(tmp_path)
        family = wait_for_kernel(run) if stage == "notebooks" else psutil.Process(run.pid).children(recursive=True)
        run.send_signal(stop)
        run.wait()
        deadline = time.monotonic() + 15
        while any(map(is_alive, family)):
            assert time.monotonic() < deadline, "a process lives on"
            time.sleep(0.1)


def test_a_kernel_that_dies_gets_one_line(tmp_path):
    with started("spikecore", "reproduce", "--only", "12", "--out", tmp_path, stderr=subprocess.PIPE) as run:
        while not list(tmp_path.glob("figures/*.png")):
            assert run.poll() is None
            time.sleep(0.005)
        wait_for_kernel(run)[-1].kill()
        (line,) = run.communicate(timeout=60)[1].splitlines()
    assert run.returncode == 1
    assert "lost its kernel" in line


@contextmanager
def cluster(folder, count, *settings):
    """Yield the address, the scheduler and the workers."""
    import distributed

    address, local = free_address(), ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    options = {"cwd": folder, "env": os.environ | {"OPENBLAS_NUM_THREADS": "1"}}
    with ExitStack() as stack:
        scheduler = stack.enter_context(
            started("dask", "scheduler", "--port", address.rpartition(":")[2], *local, **options)
        )
        worker = ["dask", "worker", address, "--nthreads", "1", "--no-nanny", *local, *settings]
        workers = [stack.enter_context(started(*worker, **options)) for _ in range(count)]
        with distributed.Client(address, timeout=60) as client:
            if count:
                client.wait_for_workers(count, timeout=60)
        yield address, scheduler, workers


def test_a_dask_cluster_that_loses_a_worker(tmp_path, assert_complete):
    with (
        cluster(tmp_path, 2) as (address, _, workers),
        started("spikecore", *JOB, "--out", tmp_path, "--scheduler", address) as run,
    ):
        wait_for_rows(tmp_path)
        workers[0].kill()
        assert len(table(tmp_path)) < ROWS
        assert run.wait(120) == 0
    assert_complete(tmp_path)


@pytest.mark.parametrize(
    ("count", "d", "message"),
    [(1, 60, "scheduler stopped answering"), (0, 60, "has no worker"), (1, 700, "above every")],
)
def test_a_cluster_in_trouble_gets_one_line(count, d, message, tmp_path):
    job = [*JOB[:-1], "3000", "-p", "d", str(d), "--out", tmp_path]
    with (
        cluster(tmp_path, count, "--memory-limit", "1GB") as (address, scheduler, _),
        started("spikecore", *job, "--scheduler", address, stderr=subprocess.PIPE) as run,
    ):
        if "stopped" in message:
            wait_for_rows(tmp_path)
            scheduler.kill()
        said = run.communicate(timeout=90)[1]
    assert run.returncode == 1
    assert message in said
    assert said.count("\n") == 1, said


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--only figur4", "did you mean 'figure4'"),
        ("--only figure4 -p nuu 3", "did you mean 'nu'"),
        ("--only figure4 -p estimator hosv", "did you mean 'hosvd'"),
        ("--replicates -3", "replicates must be at least 1"),
        ("--replicates 1e9", "the limit is"),
        ("--jobs 0", "jobs must be at least 1"),
        ("--only figure4 -p nu 2", "nu must be greater than 2"),
        ("--only figure6 -p nu 80", "0 < nu < d"),
        ("--only figure4 -p law StudentT(3) -p nu 4", "leaves no room for nu = 4"),
        ("--only figure4 -p d 2.5", "whole number"),
        ("--only figure4 -p d 100000", "GiB"),
        ("--only rates -p law Pareto(1)", "nu must be greater than 2"),
        ("--only figure4 --scheduler {address}", "no Dask scheduler answers"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(arguments, message, tmp_path, capsys):
    assert main(["reproduce", "--out", str(tmp_path), *arguments.format(address=free_address()).split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not list(tmp_path.iterdir())
