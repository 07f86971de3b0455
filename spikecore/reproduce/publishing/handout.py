"""An executed notebook as one page without code, and the files that go with it."""

import hashlib
import itertools
import re
import shutil
from pathlib import Path
from typing import Any

import jinja2
import mistune

import spikecore
from spikecore.reproduce.publishing import files

_TEMPLATE = Path(__file__).with_name("templates") / "handout.html.j2"


def publish(notebook: Any, title: str, subject: str, attachments: list[Path], page: Path) -> list[Path]:
    """Write the page, move `attachments` beside it, and return where they all are.

    An unedited page on the same `subject` is replaced, with those of its attachments that are unedited too.
    """
    stamp = hashlib.sha256(subject.encode(errors="replace")).hexdigest()

    def is_earlier_version(file: Path) -> bool:
        return files.is_sealed_page(content := file.read_bytes()) and stamp.encode() in content

    page = files.free_name(page, is_earlier_version)
    earlier = set(re.findall(r'data-sha256="(\w+)"', page.read_text("utf-8"))) if page.exists() else set()
    placed: dict[Path, str] = {}
    for file in attachments:
        target = files.free_name(page.with_name(file.name), lambda old: old not in placed and _digest(old) in earlier)
        placed[target] = _digest(file)
        shutil.move(file, target)
    template = jinja2.Template(_TEMPLATE.read_text("utf-8"), autoescape=True)
    text = template.render(
        title=title, stamp=stamp, blocks=_blocks(notebook), attachments=placed, version=spikecore.__version__
    )
    page.write_bytes(files.sealed_page(text.encode(errors="replace")))
    return [page, *placed]


def _blocks(notebook: Any) -> list[dict[str, str]]:
    """The prose and the figures. What precedes the first code, and what is printed, is for the notebook's reader."""
    markdown, blocks = mistune.create_markdown(escape=True, plugins=["table"]), []
    for cell in itertools.dropwhile(lambda cell: cell.cell_type != "code", notebook.cells):
        if cell.cell_type == "markdown":
            blocks.append({"html": str(markdown(cell.source))})
        for output in cell.get("outputs", []):
            if "image/png" in (data := output.get("data", {})):
                blocks.append(
                    {"png": data["image/png"].strip(), "alt": output.metadata.get("image/png", {}).get("alt")}
                )
            elif "text/markdown" in data:
                blocks.append({"html": str(markdown(data["text/markdown"]))})
    return blocks


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
