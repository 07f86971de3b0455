"""Write an output without replacing a file of the user's, or one of ours that the user has edited.

What spikecore writes carries a seal, so a later run can tell its own work from the user's.
"""

import hashlib
import json
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from spikecore.core.files import drafts, free_name, is_sealed_page, sealed_page

MAKER = "spikecore figure"

log = logging.getLogger("spikecore")


def place(path: Path, content: bytes, is_ours: Callable[[bytes], bool] = lambda content: False) -> Path:
    target = free_name(path, lambda file: (old := file.read_bytes()) == content or is_ours(old))
    if target != path:
        log.warning("%s is yours or has your edits, so it was kept; the new one is %s", path, target.name)
    with drafts(target.parent) as folder:
        (folder / target.name).write_bytes(content)
        return (folder / target.name).replace(target)


def place_figure(path: Path, content: bytes) -> Path:
    """`content` names `MAKER` in its metadata."""
    return place(path, content, lambda old: MAKER.encode() in old)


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
