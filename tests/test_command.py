"""`spikecore reproduce` as users run it: in other processes, interrupted, and on a real Dask cluster."""

import os
import resource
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

from spikecore.reproduce.cli import main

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


def test_a_dask_cluster_that_loses_a_worker(tmp_path, assert_complete):
    import distributed

    address, local = free_address(), ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    options = {"cwd": tmp_path, "env": os.environ | {"OPENBLAS_NUM_THREADS": "1"}}
    with ExitStack() as stack:
        stack.enter_context(started("dask", "scheduler", "--port", address.rpartition(":")[2], *local, **options))
        worker = ["dask", "worker", address, "--nthreads", "1", "--no-nanny", *local]
        workers = [stack.enter_context(started(*worker, **options)) for _ in range(2)]
        with distributed.Client(address, timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
        run = stack.enter_context(started("spikecore", *JOB, "--out", tmp_path, "--scheduler", address))
        wait_for_rows(tmp_path)
        workers[0].kill()
        assert len(table(tmp_path)) < ROWS
        assert run.wait(120) == 0
    assert_complete(tmp_path)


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
