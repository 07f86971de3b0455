"""Execute a notebook with papermill, in this Python."""

import json
import logging
import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import DeadKernelError


class OwnKernel(AsyncKernelManager):
    """A kernel of this interpreter, whatever kernels the user has installed."""

    def __init__(self, **options: Any) -> None:
        super().__init__(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), transport_encryption="auto", **options)

    async def _async_interrupt_kernel(self) -> None:
        """The interrupt before a shutdown would also reach the kernel's idle workers, which print it."""


class Failure(NamedTuple):
    """What stopped a notebook: `account` follows the notebook's name, and `cause` stands alone on one line."""

    account: str
    cause: str


def execute(path: Path, parameters: dict[str, Any]) -> tuple[Any, Failure | None]:
    """Return the notebook as far as it ran, and what stopped it, if anything did."""
    logging.getLogger("papermill").setLevel(logging.CRITICAL)
    failure = None
    with TemporaryDirectory() as folder:
        target = Path(folder, path.name)
        try:
            papermill.execute_notebook(
                nbformat.read(path, as_version=4), str(target).replace("{", "{{").replace("}", "}}"), parameters,
                kernel_name="python3", progress_bar=False, request_save_on_cell_execute=False,
                kernel_manager_class=OwnKernel,
            )  # fmt: skip
        except papermill.PapermillExecutionError as error:
            cause = error.evalue if error.ename == "ValueError" else f"{error.ename}: {error.evalue}"
            failure = Failure(
                f"stopped at cell {error.exec_count}: {error.ename}: {error.evalue}", " ".join(cause.split())
            )
        except DeadKernelError:
            failure = Failure(
                "lost its kernel, perhaps for lack of memory; try smaller sizes or --jobs 1",
                "the kernel died, perhaps for lack of memory",
            )
        return nbformat.read(target if target.exists() else path, as_version=4), failure


def settle(notebook: Any, parameters: dict[str, Any]) -> None:
    """Write `parameters` into the notebook's own cell for them, and drop papermill's, which would override an edit."""
    notebook.cells = [cell for cell in notebook.cells if "injected-parameters" not in cell.metadata.get("tags", [])]

    def line(match: re.Match[str]) -> str:
        value = parameters.get(match[2])
        return match[0] if value is None else match[1] + json.dumps(value, ensure_ascii=False)

    for cell in notebook.cells:
        if "parameters" in cell.metadata.get("tags", []):
            cell.source = re.sub(r"^((\w+)(?:: \w+)? = ).*?(?=  #|$)", line, cell.source, flags=re.M)
