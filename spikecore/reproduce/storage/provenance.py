"""Describe the software and the machine that compute a row."""

import json
import platform
import shutil
import subprocess
from functools import cache
from importlib import metadata
from typing import Any

import archspec.cpu
import threadpoolctl

from spikecore.reproduce import paths


@cache
def versions() -> dict[str, str]:
    return {name: metadata.version(name) for name in ("spikecore", "numpy", "scipy", "tensorly", "pyttb")}


@cache
def environment() -> dict[str, Any]:
    fields = ("internal_api", "version", "architecture", "num_threads")
    pools = [pool for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"]
    return {
        "versions": {"python": platform.python_version(), **versions()},
        "blas": sorted(({field: pool.get(field) for field in fields} for pool in pools), key=str),
        "cpu": archspec.cpu.brand_string() or platform.machine(),
        "commit": _commit(),
    }


def _commit() -> str | None:
    if not ((paths.ROOT / ".git").exists() and shutil.which("git")):
        origin = json.loads(metadata.distribution("spikecore").read_text("direct_url.json") or "{}")
        return origin.get("vcs_info", {}).get("commit_id")

    def git(*arguments: str) -> str:
        command = ["git", "--no-optional-locks", *arguments]
        return subprocess.run(command, cwd=paths.ROOT, capture_output=True, text=True, check=False).stdout.strip()

    edited = git("status", "--porcelain", "--", "spikecore", "notebooks")
    return git("rev-parse", "HEAD") + ("+edits" if edited else "")
