"""The report as one page that needs no network, beside its files."""

import base64
import hashlib
import io
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import jinja2
import mistune
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import spikecore
from spikecore.core import files
from spikecore.report import exports
from spikecore.report.findings import Findings
from spikecore.report.panels import Plots
from spikecore.report.sections import Block, sections

_DOTS = 150
_MARKDOWN = mistune.create_markdown(escape=True, plugins=["table"])


def publish(found: Findings, folder: Path, subject: str) -> list[Path]:
    """Write report.html and the results, and return where they all are. If anything fails, `folder` is as it was.

    An unedited page on the same `subject` is replaced, with those of its files that are unedited too.
    """
    blocks = [*(block for section in sections(found).values() for block in section), exports.DESCRIPTION]
    with files.drafts(folder) as drafts:
        attachments = exports.write(found, drafts)
        return place(blocks, f"Report on {found.source}", subject, attachments, folder / "report.html")


def place(blocks: Iterable[Block], title: str, subject: str, attachments: list[Path], page: Path) -> list[Path]:
    stamp = hashlib.sha256(subject.encode(errors="replace")).hexdigest()

    def is_earlier_version(file: Path) -> bool:
        return files.is_sealed_page(content := file.read_bytes()) and stamp.encode() in content

    page = files.free_name(page, is_earlier_version)
    earlier = set(re.findall(r'data-sha256="(\w+)"', page.read_text("utf-8"))) if page.exists() else set()
    placed: dict[Path, str] = {}
    for file in attachments:
        target = page.with_name(file.name)
        while (target := files.free_name(target, lambda old: _digest(old) in earlier)) in placed:
            target = files.numbered(target, 2)
        placed[target] = _digest(file)
    template = jinja2.Template(Path(__file__).with_name("page.html.j2").read_text("utf-8"), autoescape=True)
    text = template.render(
        title=title, stamp=stamp, blocks=map(_rendered, blocks), attachments=placed, version=spikecore.__version__
    )
    with files.drafts(page.parent) as drafts:
        (drafts / page.name).write_bytes(files.sealed_page(text.encode(errors="replace")))
        *others, page = map(Path.replace, [*attachments, drafts / page.name], [*placed, page])
    return [page, *others]


def _rendered(block: Block) -> dict[str, Any]:
    if isinstance(block, str):
        return {"html": _MARKDOWN(block)}
    return {
        "title": block.title,
        "rows": {caption: [_png(draw, block) for draw in row] for caption, row in block.rows.items()},
    }


def _png(draw: Callable[[Axes], None], plots: Plots) -> str:
    # Measuring the labels takes as long as drawing, and only a taller panel has any that need it.
    figure, image = Figure(plots.size, layout="constrained" if plots.extra_height else None), io.BytesIO()
    draw(figure.subplots(gridspec_kw={"left": 0.19, "right": 0.95, "bottom": 0.25, "top": 0.93}))
    figure.savefig(image, format="png", dpi=_DOTS)
    return base64.b64encode(image.getvalue()).decode()


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
