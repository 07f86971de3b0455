"""Execute the notebooks in place, without the metadata that belongs to one machine or one moment.

Usage: python tools/refresh_notebooks.py [NUMBER ...]
"""

import sys

import nbformat
from nbclient import NotebookClient

from spikecore.reproduce import paths


def refresh(name: str) -> None:
    path = paths.NOTEBOOKS / f"{name}.ipynb"
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, record_timing=False, coalesce_streams=True).execute(cwd=paths.NOTEBOOKS)
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    notebook.metadata = nbformat.from_dict({"kernelspec": kernel, "language_info": {"name": "python"}})
    nbformat.write(notebook, path)


if __name__ == "__main__":
    for name in paths.notebook_names():
        if name[:2] in sys.argv or not sys.argv[1:]:
            print(name, flush=True)
            refresh(name)
