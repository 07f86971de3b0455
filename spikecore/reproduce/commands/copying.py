"""`spikecore notebooks`."""

from argparse import Namespace
from pathlib import Path

from spikecore.reproduce import paths
from spikecore.reproduce.publishing import files


def run(arguments: Namespace) -> None:
    """The notebooks go at the top of the folder and the pages in `docs`, so the links between them move."""
    folder, names = Path(arguments.folder).expanduser(), paths.notebook_names()
    for name in names:
        content = (paths.NOTEBOOKS / f"{name}.ipynb").read_bytes()
        files.place(folder / f"{name}.ipynb", content.replace(b"](../docs/", b"](docs/"))
    for page in paths.DOCS.glob("*.md"):
        files.place(folder / "docs" / page.name, page.read_bytes().replace(b"](../notebooks/", b"](../"))
    print(f"Start at {folder / names[0]}.ipynb")
