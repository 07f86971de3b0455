"""The site, built from the notebooks as they are saved."""

import re

import nbformat
import pytest
import websites
from bs4 import BeautifulSoup

from spikecore.reproduce import paths
from spikecore.reproduce.publishing import pages, typesetting


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return pages.write(tmp_path_factory.mktemp("site"), "paper", {}).parent


def test_every_link_and_anchor_lands_and_every_page_leads_home(site):
    assert websites.broken_links(site) == []


def test_a_missing_anchor_would_be_noticed(tmp_path):
    (tmp_path / "index.html").write_text('<a href="index.html#there">here</a>')
    assert websites.broken_links(tmp_path) == [("index.html", "index.html#there")]


def test_next_and_previous_walk_through_every_page(site):
    every, trail = websites.read(site), [(site / "index.html").resolve()]
    while link := every[trail[-1]].select_one("a[rel=next]"):
        trail.append((trail[-1].parent / link["href"]).resolve())
        assert (trail[-1].parent / every[trail[-1]].select_one("a[rel=prev]")["href"]).resolve() == trail[-2]
    assert sorted(trail) == sorted(every)


def test_each_claim_links_to_its_own_verdict(site):
    assert websites.verdicts(site) == [(row["source"], row["verdict"]) for row in websites.PUBLISHED]


def test_every_formula_is_typeset_without_the_network(site):
    for file, page in websites.read(site).items():
        assert not page.select("script, [src^=http], math [mathvariant]:not([mathvariant=normal])"), file.name
        for code in page.select("pre, code, style"):
            code.decompose()
        assert re.findall(r".{0,20}[\\$].{0,20}", page.text) == [], file.name


def test_the_noise_the_expectation_and_an_entry_look_different():
    formula = BeautifulSoup(typesetting.markdown(r"$\mathcal E \mathbb E E \Big\{$"), "html.parser")
    assert formula.math.text == "ℰ𝔼E{"


def test_a_varied_run_shows_its_own_results_and_says_so(tmp_path):
    notebook = nbformat.read(paths.NOTEBOOKS / "01_phase_diagrams.ipynb", 4)
    notebook.cells[-2].outputs.append(nbformat.v4.new_output("stream", text="mine <b>"))
    for is_varied in (True, False):
        pages.write(tmp_path, "quick", {"01_phase_diagrams": pages.Run(notebook, "01.ipynb", is_varied)})
        page = (tmp_path / "notebooks/01_phase_diagrams.html").read_text("utf-8")
        assert ("mine &lt;b&gt;" in page) == ("for your settings" in page) == is_varied
