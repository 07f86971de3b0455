"""Execute notebooks with papermill, and turn them into linked HTML pages."""

import html
import re
from pathlib import Path
from typing import Any

import latex2mathml.converter
import nbformat
import papermill
from nbconvert import HTMLExporter

from spikecore.reproduce import paths

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>spikecore</title>
<style>
body {{ font: 17px/1.55 system-ui, sans-serif; max-width: 46rem; margin: 3rem auto; padding: 0 1rem; color: #222 }}
li {{ margin: 0.35rem 0 }} a {{ color: #0072b2 }} small {{ color: #666 }}
</style>
<h1>spikecore</h1>
<p>Finding a low-rank signal in a noisy tensor, after Auddy and Yuan (2021) and Zheng and Tomioka (2015).</p>
<p>{note}</p>
<ol start="0">
{items}
</ol>
</html>
"""

_NOTES = {
    "quick": "<strong>Quick profile.</strong> These figures and verdicts come from small sizes and few replicates. "
    "For the papers' sizes, run <code>spikecore reproduce --profile paper</code>.",
    "paper": "<strong>Paper profile.</strong> These figures and verdicts are at the papers' sizes, "
    "unless a figure says otherwise.",
}
_READABLE = """<style>
main { max-width: 70rem; margin: auto }
.jp-RenderedHTMLCommon table { table-layout: auto }
.highlight pre { white-space: pre-wrap }
math { font-size: 1.1em } math[display=block] { margin: 1em 0 }
</style>"""


def execute(name: str, pages: Path, parameters: dict[str, Any]) -> Path:
    """Run one notebook into `pages`, beside its HTML."""
    target = pages / f"{name}.ipynb"
    try:
        executed = papermill.execute_notebook(
            paths.NOTEBOOKS / target.name, target, parameters, progress_bar=False, request_save_on_cell_execute=False
        )
    except papermill.PapermillExecutionError as error:
        raise ValueError(f"{target} stopped at cell {error.exec_count}: {error.ename}: {error.evalue}") from None
    for cell in executed.cells:
        if cell.cell_type == "markdown":
            cell.source = _with_mathml(cell.source)
    page, _ = HTMLExporter().from_notebook_node(executed, {"metadata": {"name": title(name)}})
    page = re.sub(r"<script\b.*?</script>", "", page, flags=re.DOTALL)  # They would call other hosts.
    page = re.sub(r'href="(\d\d_\w+)\.ipynb', r'href="\1.html', page).replace("</head>", f"{_READABLE}</head>")
    target.with_suffix(".html").write_text(page, encoding="utf-8")
    return target


def _with_mathml(markdown: str) -> str:
    """Browsers set MathML themselves, so the pages need no network."""

    def convert(match: re.Match[str]) -> str:
        return latex2mathml.converter.convert(match[2], display="block" if match[1] == "$$" else "inline")

    return re.sub(r"(\$\$?)(.+?)\1", convert, markdown, flags=re.DOTALL)


def title(name: str) -> str:
    first = nbformat.read(paths.NOTEBOOKS / f"{name}.ipynb", as_version=4).cells[0]
    return first.source.splitlines()[0].lstrip("# ")


def write_index(folder: Path, profile: str) -> Path:
    """Link to every page in `folder`, also those of earlier runs."""
    items = [
        f'<li value="{int(name[:2])}"><a href="notebooks/{name}.html">{html.escape(title(name))}</a> '
        f'<small>(<a href="notebooks/{name}.ipynb">notebook</a>)</small></li>'
        for name in paths.notebook_names()
        if (folder / "notebooks" / f"{name}.html").exists()
    ]
    (index := folder / "index.html").write_text(_PAGE.format(note=_NOTES[profile], items="\n".join(items)), "utf-8")
    return index
