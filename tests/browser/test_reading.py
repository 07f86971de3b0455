"""The notebooks and the pages as a reader sees them. `make browser` runs this."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time

import pytest
from playwright.sync_api import expect, sync_playwright

from spikecore.reproduce import collect, paths
from spikecore.reproduce.publishing import pages


@pytest.fixture(scope="module")
def browser():
    program = os.environ.get("BROWSER_PATH") or shutil.which("chromium")
    assert program, "install Chromium, or set BROWSER_PATH"
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """The address of a JupyterLab that serves copies of the notebooks, with a place for a notebook's name."""
    home, token = tmp_path_factory.mktemp("lab"), secrets.token_hex()
    folders = {f"JUPYTER_{kind}_DIR": str(home / kind) for kind in ("RUNTIME", "CONFIG", "DATA")}
    command = [
        sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0",
        f"--IdentityProvider.token={token}", "--LabApp.news_url=None", "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]  # fmt: skip
    with subprocess.Popen(
        command, cwd=shutil.copytree(paths.NOTEBOOKS, home / "n"), env=os.environ | folders
    ) as server:
        try:
            while not (files := list(home.glob("RUNTIME/jpserver-*.html"))):
                assert server.poll() is None
                time.sleep(0.1)
            url = json.loads(next(files[0].parent.glob("jpserver-*.json")).read_text())["url"]
            yield f"{url}lab/tree/{{}}.ipynb?reset&token={token}"
        finally:
            server.terminate()


@pytest.mark.parametrize("name", paths.notebook_names())
def test_jupyterlab_shows_verdicts_as_text_and_typesets_every_formula(name, browser, lab):
    # JupyterLab draws only the cells that are in view.
    page = browser.new_page(viewport={"width": 1200, "height": 30000})
    page.goto(lab.format(name))
    expect(page.locator(".jp-Notebook h1")).to_be_visible(timeout=60_000)
    for finding in collect(paths.NOTEBOOKS / "00_start_here.ipynb", "claims").query("notebook == @name").itertuples():
        expect(page.locator(".jp-Notebook").get_by_text(f"{finding.source}: {finding.verdict}")).to_be_visible(
            timeout=60_000
        )
    expect(page.locator(".jp-RenderedMarkdown", has_text="$")).to_have_count(0, timeout=60_000)
    assert page.locator(".jp-RenderedJSON, mjx-merror").count() == 0
    page.close()


@pytest.mark.parametrize("width", [1200, 375])
def test_every_page_fits_its_window_and_needs_no_network(width, browser, tmp_path):
    site, page, requests = pages.write(tmp_path, "paper", {}).parent, browser.new_page(), []
    page.set_viewport_size({"width": width, "height": 800})
    page.on("request", lambda request: requests.append(request.url))
    for file in sorted(site.rglob("*.html")):
        page.goto(file.as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= width, file.name
        assert page.evaluate("document.fonts.load('1em formulas').then(found => found.length)") == 1
    assert [url for url in requests if not url.startswith(("file:", "data:"))] == []
