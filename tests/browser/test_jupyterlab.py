"""The notebooks as a reader sees them. `make browser` runs this."""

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


@pytest.mark.parametrize("name", ["03_tensor_svd", "06_pareto_noise"])
def test_verdicts_show_as_text(name, browser, lab):
    # JupyterLab draws only the cells that are in view.
    page = browser.new_page(viewport={"width": 1200, "height": 16000})
    page.goto(lab.format(name))
    for finding in collect(paths.NOTEBOOKS / f"{name}.ipynb", "claims").itertuples():
        expect(page.get_by_text(f"{finding.source}: {finding.verdict}")).to_be_visible(timeout=60_000)
    assert page.locator(".jp-RenderedJSON").count() == 0
    page.close()
