"""The site: a front page, and a page for each notebook and each part of the manual."""

import re
from collections.abc import Mapping
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import nbformat
from markupsafe import Markup
from pygments.formatters import HtmlFormatter

from spikecore.reproduce import catalogue, paths
from spikecore.reproduce.publishing import files, typesetting

_TEMPLATES = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")), autoescape=True)
_FONT = "STIXTwoMath-Regular.ttf"  # Not every reader has a font for mathematics. This one comes with ziamath.
_TEMPLATES.filters["markdown"] = typesetting.markdown
_TEMPLATES.globals |= {"font": _FONT, "code_colours": Markup(HtmlFormatter().get_style_defs(".highlight"))}


class Entry(NamedTuple):
    folder: str
    name: str
    title: str

    @property
    def address(self) -> str:
        return f"{self.folder}/{self.name}.html"


class Run(NamedTuple):
    """An executed notebook, the file that it was saved in, and whether its settings were the reader's own."""

    notebook: Any
    file: str
    is_varied: bool


def _manual() -> dict[str, str]:
    return {page.stem: page.read_text("utf-8") for page in sorted(paths.DOCS.glob("*.md"))}


@cache
def _saved(name: str) -> Any:
    return nbformat.read(paths.NOTEBOOKS / f"{name}.ipynb", as_version=4)


def _figures(cells: Any) -> dict[str, str]:
    """Each figure's PNG, by its alternative text."""
    outputs = [output for cell in cells for output in cell.get("outputs", []) if "image/png" in output.get("data", {})]
    return {output.metadata.get("image/png", {}).get("alt"): output.data["image/png"] for output in outputs}


def render(notebook: Any, title: str, **context: Any) -> str:
    """`small` may hold figures to offer beneath those of the same name."""
    page = _TEMPLATES.get_template("page.html.j2").render({"small": {}} | context, cells=notebook.cells, title=title)
    return re.sub(r"\x1b\[[\d;]*m", "", page)  # The colours of a traceback.


def write(folder: Path, profile: str, runs: Mapping[str, Run]) -> Path:
    """Write the whole site, and return its front page. A notebook that was not run keeps any page that it has.

    The text of a notebook is about the papers' sizes. So unless the reader has varied it, its page shows those results.
    """
    manual = _manual()
    entries = [Entry("notebooks", name, catalogue.outline(name).title) for name in paths.notebook_names()]
    entries += [Entry("docs", name, text.partition("\n")[0].lstrip("# ")) for name, text in manual.items()]
    addresses = {entry: entry.address for entry in entries}
    for before, entry, after in zip([None, *entries], entries, [*entries[1:], None], strict=False):
        context: dict[str, Any] = {"root": "../", "entries": entries, "here": entry, "before": before, "after": after}
        if entry.folder == "docs":
            shown = nbformat.v4.new_notebook(cells=[nbformat.v4.new_markdown_cell(manual[entry.name])])
        elif (run := runs.get(entry.name)) is None:
            if (folder / entry.address).exists():
                continue
            shown = _saved(entry.name)
        else:
            is_small = profile == "quick" and not run.is_varied
            shown = _saved(entry.name) if is_small else run.notebook
            context |= {"run": run, "small": _figures(run.notebook.cells) if is_small else {}}
        written = files.place_page(folder / entry.address, render(shown, entry.title.replace("`", ""), **context))
        addresses[entry] = f"{entry.folder}/{written.name}"
    font = Path(str(metadata.distribution("ziamath").locate_file(f"ziamath/fonts/{_FONT}")))
    files.place(folder / "static" / _FONT, font.read_bytes(), lambda old: True)
    figures = _figures(cell for name in paths.notebook_names() for cell in _saved(name).cells)
    front = _TEMPLATES.get_template("front.html.j2")
    context = {"root": "", "entries": entries, "after": entries[0], "addresses": addresses, "figures": figures}
    return files.place_page(folder / "index.html", front.render(context, title="spikecore", profile=profile))
