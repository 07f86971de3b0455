"""Read a built site as a browser would follow it."""

import json
from urllib.parse import unquote, urlsplit

from bs4 import BeautifulSoup

from spikecore.reproduce import paths

PUBLISHED = json.loads((paths.STORED / "claims.json").read_text("utf-8"))


def read(folder):
    return {file.resolve(): BeautifulSoup(file.read_text("utf-8"), "html.parser") for file in folder.rglob("*.html")}


def broken_links(folder):
    """Each link that misses its file or its anchor, or leaves the site; and each page that does not lead home."""
    pages, broken = read(folder), []
    for file, page in pages.items():
        targets = set()
        for link in page.select("a[href]"):
            parts = urlsplit(link["href"])
            targets.add(target := (file.parent / unquote(parts.path)).resolve() if parts.path else file)
            if not target.is_file() or (parts.fragment and not pages[target].find(id=unquote(parts.fragment))):
                broken.append((file.name, link["href"]))
        if (folder / "index.html").resolve() not in targets:
            broken.append((file.name, "no way home"))
    return broken


def verdicts(folder):
    """The source and the verdict in the heading that each row of the claims table links to."""
    pages = read(folder)
    table = pages[(folder / "notebooks/00_start_here.html").resolve()].select("table")[-1]
    links = [urlsplit(row.a["href"]) for row in table.select("tbody tr")]
    headings = [pages[(folder / "notebooks" / link.path).resolve()].find(id=unquote(link.fragment)) for link in links]
    return [tuple(heading.text.rsplit(": ", 1)) for heading in headings]
