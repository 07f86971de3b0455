"""Limits are the process's own, not the host's."""

import subprocess
import sys

import pytest

from spikecore.core import machine

linux = pytest.mark.skipif(sys.platform != "linux", reason="these limits are Linux's")


@linux
def test_one_core_means_one_thread_and_one_worker():
    code = (
        "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); os.environ.pop('OMP_NUM_THREADS', 0)\n"
        "from spikecore.core.machine import thread_count\n"
        "from spikecore.reproduce.execution.workers import worker_count\n"
        "print(thread_count(10**9), worker_count(None, 1))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["1", "1"]


@linux
def test_a_job_above_the_address_space_limit_is_refused():
    code = (
        "import resource, spikecore as sc; resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))\n"
        "sc.simulate((700, 700, 700), weight=1)"
    )
    assert "may use 2.0 GiB" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr


@pytest.mark.parametrize(
    ("line", "file"), [("0::/jobs/mine", "jobs/memory.max"), ("4:memory:/a", "memory/a/memory.limit_in_bytes")]
)
def test_control_groups_of_both_versions(line, file, tmp_path):
    (tmp_path / "membership").write_text(f"{line}\n")
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text("1000\n")
    (tmp_path / "memory.max").write_text("max\n")
    assert machine.control_group_limits(str(tmp_path / "membership"), str(tmp_path)) == [1000]
