"""Execute a notebook with papermill, in this Python."""

import logging
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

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


def execute(path: Path, parameters: dict[str, Any]) -> tuple[Any, str | None]:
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
            failure = f"stopped at cell {error.exec_count}: {error.ename}: {error.evalue}"
        except DeadKernelError:
            failure = "lost its kernel, perhaps for lack of memory; try smaller sizes or --jobs 1"
        return nbformat.read(target if target.exists() else path, as_version=4), failure
