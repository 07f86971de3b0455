"""The manual's links and commands. Its Python examples run as doctests."""

import inspect
import re
import shlex
from urllib.parse import unquote

import nbformat
import pytest

import spikecore as sc
from spikecore import reproduce
from spikecore.cli import _parser
from spikecore.reproduce import paths

PAGES = [paths.ROOT / "README.md", paths.ROOT / "figures/README.md", *sorted(paths.ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(paths.ROOT)))
def test_links_lead_somewhere_and_commands_parse(page):
    text = page.read_text("utf-8")
    assert [link for link in re.findall(r"\]\(([^)#:]+)[)#]", text) if not (page.parent / link).exists()] == []
    for words in re.findall(r"spikecore ((?:reproduce|report \S+ -|notebooks \w|carry-over)[^`\n#]*)", text):
        assert _parser().parse_args(shlex.split(words)).command == words.split()[0]


def test_the_gallery_has_every_figure_and_the_folder_is_small():
    folder = paths.ROOT / "figures"
    assert set(re.findall(r'src="(.+?)"', (folder / "README.md").read_text("utf-8"))) == {
        f.name for f in folder.glob("*.png")
    }
    assert sum(file.stat().st_size for file in folder.rglob("*.*")) < 25e6


def test_a_link_to_a_heading_is_spelt_as_its_reader_needs():
    """JupyterLab keeps a heading's capitals and punctuation in its anchor."""
    for file in [*PAGES, *paths.NOTEBOOKS.glob("*.ipynb")]:
        for target, anchor in re.findall(r"\]\(([\w./]+\.ipynb)#([^)]+)\)", file.read_text("utf-8")):
            cells = nbformat.read(file.parent / target, 4).cells
            shown = [c.source for c in cells] + [
                o.get("data", {}).get("text/markdown", "") for c in cells for o in c.get("outputs", [])
            ]
            headings = re.findall(r"^(?:> )?#+ (.*)", "\n".join(shown), flags=re.M)
            assert unquote(anchor) in [heading.replace(" ", "-") for heading in headings], file.name


def test_the_api_page_names_everything_public():
    text = (paths.ROOT / "docs/api.md").read_text("utf-8")
    assert [name for name in sc.__all__ if f"`{name}" not in text] == []


def functions_of(module, names):
    return [f for name in names if inspect.isfunction(f := getattr(module, name)) and not name.startswith("_")]


PUBLIC = {
    *functions_of(sc, sc.__all__),
    *(f for f in functions_of(sc.bounds, dir(sc.bounds)) if "bounds" in f.__module__),
}
PUBLIC |= {*functions_of(reproduce, reproduce.__all__)}


@pytest.mark.parametrize("function", sorted(PUBLIC, key=lambda function: function.__name__))
def test_a_public_function_documents_its_parameters_its_result_and_an_example(function):
    _, *parts = re.split(r"\n\n([A-Z][\w ]+)\n-+\n", inspect.getdoc(function))
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    from_a_paper = function.__module__.startswith(("spikecore.papers", "spikecore.bounds"))
    assert {"Parameters", "Returns", "Examples", *["References"] * from_a_paper} <= set(sections)
    described = re.findall(r"\w+", " ".join(re.findall(r"^\S[^:\n]*", sections["Parameters"], flags=re.M)))
    assert sorted(described) == sorted(inspect.signature(function).parameters)
    assert ">>>" in sections["Examples"]
