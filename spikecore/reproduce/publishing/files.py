"""Write an output without replacing a file of the user's, or one of ours that the user has edited.

What spikecore writes carries a seal, so a later run can tell its own work from the user's.
"""

import hashlib
import itertools
import json
import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

MAKER = "spikecore figure"

log = logging.getLogger("spikecore")


def free_name(path: Path, may_replace: Callable[[Path], bool] = lambda file: False) -> Path:
    """Return `path` or, if the user has something there, the first free name after it. Its folder is made."""
    path.parent.mkdir(parents=True, exist_ok=True)
    names = itertools.chain([path], (path.with_stem(f"{path.stem}_{copy}") for copy in itertools.count(2)))
    return next(name for name in names if not os.path.lexists(name) or (name.is_file() and may_replace(name)))


def place(path: Path, content: bytes, is_ours: Callable[[bytes], bool] = lambda content: False) -> Path:
    target = free_name(path, lambda file: (old := file.read_bytes()) == content or is_ours(old))
    if target != path:
        log.warning("%s is yours or has your edits, so it was kept; the new one is %s", path, target.name)
    target.write_bytes(content)
    return target


def place_figure(path: Path, content: bytes) -> Path:
    """`content` names `MAKER` in its metadata."""
    return place(path, content, lambda old: MAKER.encode() in old)


def sealed_page(body: bytes) -> bytes:
    return body + f"\n<!-- spikecore {hashlib.sha256(body).hexdigest()} -->".encode()


def is_sealed_page(content: bytes) -> bool:
    return content == sealed_page(content.rpartition(b"\n")[0])


def place_page(path: Path, page: str) -> Path:
    return place(path, sealed_page(page.encode()), is_sealed_page)


def place_notebook(path: Path, notebook: Any) -> Path:
    """Opening a notebook and running it again is no edit, so its seal covers only the cells' sources."""

    def seal(content: Any) -> str:
        return hashlib.sha256(json.dumps(["".join(cell["source"]) for cell in content["cells"]]).encode()).hexdigest()

    def is_ours(old: bytes) -> bool:
        try:
            return bool((content := json.loads(old))["metadata"]["spikecore"] == seal(content))
        except (ValueError, KeyError, TypeError):
            return False

    notebook["metadata"]["spikecore"] = seal(notebook)
    return place(path, (json.dumps(notebook, indent=1, ensure_ascii=False) + "\n").encode(), is_ours)
