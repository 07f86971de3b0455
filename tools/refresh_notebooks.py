"""Execute the notebooks in place, without what belongs to one machine or one moment, or is already in the store.

Usage: python tools/refresh_notebooks.py [NUMBER ...]
"""

import sys

import nbformat
from nbclient import NotebookClient

from spikecore.reproduce import paths
from spikecore.reproduce.execution.notebook_run import OwnKernel
from spikecore.reproduce.storage.outputs import KEY


def refresh(book: str) -> None:
    path = paths.NOTEBOOKS / f"{book}.ipynb"
    notebook = nbformat.read(path, as_version=4)
    client = NotebookClient(notebook, record_timing=False, coalesce_streams=True, kernel_manager_class=OwnKernel)
    client.execute(cwd=paths.NOTEBOOKS)
    for output in (output for cell in notebook.cells for output in cell.get("outputs", [])):
        if KEY in output.get("metadata", {}) and (name := output.metadata[KEY]["name"]) != "claims":
            output.metadata[KEY] = {"name": name}
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    notebook.metadata = nbformat.from_dict({"kernelspec": kernel, "language_info": {"name": "python"}})
    nbformat.write(notebook, path)


if __name__ == "__main__":
    for name in paths.notebook_names():
        if name[:2] in sys.argv or not sys.argv[1:]:
            print(name, flush=True)
            refresh(name)
