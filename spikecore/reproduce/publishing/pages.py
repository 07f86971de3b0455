"""Turn executed notebooks into linked HTML pages that need no network."""

import re
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import latex2mathml.converter
import nbformat
from nbconvert import HTMLExporter
from nbconvert.filters.markdown_mistune import IPythonRenderer, MarkdownWithMath

from spikecore.reproduce import catalogue, paths
from spikecore.reproduce.publishing import files

_TEMPLATES = Path(__file__).with_name("templates")


class _Renderer(IPythonRenderer):
    """Formulas as MathML, which browsers set themselves, and links that lead to pages."""

    def inline_math(self, body: str) -> str:
        return latex2mathml.converter.convert(body)

    def block_math(self, body: str) -> str:
        return latex2mathml.converter.convert(body, display="block")

    def link(self, text: str, url: str, title: str | None = None) -> str:
        return str(super().link(text, re.sub(r"^([\w./]+)\.(ipynb|md)\b", r"\1.html", url), title))


def _markdown(source: str) -> str:
    return str(MarkdownWithMath(renderer=_Renderer(escape=True)).render(source))


@cache
def _exporter() -> HTMLExporter:
    filters = {"markdown2html": _markdown}
    return HTMLExporter(extra_template_paths=[str(_TEMPLATES)], template_file="page.html.j2", filters=filters)


def render(notebook: Any, title: str) -> str:
    return str(_exporter().from_notebook_node(notebook, {"metadata": {"name": title}})[0])


def write_manual(folder: Path) -> None:
    """The pages that the notebooks cite."""
    for page in paths.DOCS.glob("*.md"):
        text = page.read_text("utf-8")
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_markdown_cell(text)])
        files.place_page(folder / "docs" / f"{page.stem}.html", render(notebook, text.splitlines()[0].lstrip("# ")))


def write_index(folder: Path, profile: str, written: dict[str, tuple[str, str]]) -> Path:
    """Link to the page and the notebook of each name in `written`, and to those of earlier runs."""
    entries = []
    for name in paths.notebook_names():
        page, notebook = written.get(name, (f"{name}.html", f"{name}.ipynb"))
        if (folder / "notebooks" / page).exists():
            entries.append((int(name[:2]), catalogue.outline(name).title, page, notebook))
    template = jinja2.Template((_TEMPLATES / "contents.html.j2").read_text("utf-8"), autoescape=True)
    return files.place_page(folder / "index.html", template.render(profile=profile, entries=entries))
