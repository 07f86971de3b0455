"""Run a notebook under papermill, and read its outputs."""

import nbformat
import papermill

from spikecore.reproduce import paths
from spikecore.reproduce.execution.notebook_run import OwnKernel


def run(notebook, folder, name="done", **parameters):
    source = paths.NOTEBOOKS / f"{notebook}.ipynb" if isinstance(notebook, str) else notebook
    options = {"progress_bar": False, "request_save_on_cell_execute": False, "kernel_manager_class": OwnKernel}
    papermill.execute_notebook(source, target := folder / f"{name}.ipynb", parameters, cwd=folder, **options)
    return target


def text_of(path):
    outputs = [output for cell in nbformat.read(path, 4).cells for output in cell.get("outputs", [])]
    return "\n".join(output.get("text") or output.get("data", {}).get("text/markdown", "") for output in outputs)
