"""`spikecore report`: run notebook 12 on a file, and keep its prose, figures and results."""

import os
import sys
from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

from spikecore import loading
from spikecore.reproduce import paths
from spikecore.reproduce.parameters import as_value


def run(arguments: Namespace) -> None:
    file, out = Path(arguments.file).expanduser(), Path(arguments.out).expanduser()
    rank = None if arguments.rank is None else as_value("rank", arguments.rank, int, 1)
    _require_writable(out)
    # Reading it here too refuses a bad file before a kernel has to start.
    X, labels = loading.read(file, arguments.variable, arguments.missing)
    subject, shape = f"{file.resolve()}\n{labels.name}", " x ".join(map(str, X.shape))
    del X

    from spikecore.reproduce.execution import notebook_run
    from spikecore.reproduce.publishing import handout

    if sys.stderr.isatty():
        print(f"Fitting {shape} entries ...", file=sys.stderr)
    parameters = {name: getattr(arguments, name) for name in ("variable", "missing", "nonnegative")}
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        parameters |= {"path": str(file), "rank": rank, "export": folder}
        # This kernel has no workers or open files, so there is no need to wait while it takes itself apart.
        notebook, failure = notebook_run.execute_interruptibly(
            paths.NOTEBOOKS / "12_your_data.ipynb", parameters, shutdown_kernel="immediate"
        )
        if failure:
            raise ValueError(f"no report on {file}: {failure.cause}")
        attachments = sorted(Path(folder).iterdir(), key=lambda path: (path.suffix != ".nc", path.name))
        page, *others = handout.publish(notebook, f"Report on {file.name}", subject, attachments, out / "report.html")
    if page.name != "report.html":
        print(f"{out / 'report.html'} is yours, edited or about other data, so it was kept", file=sys.stderr)
    print(f"Report:  {page}\nResults: {', '.join(other.name for other in others)}")


def _require_writable(out: Path) -> None:
    """Before the fit, not after it."""
    nearest = next(folder for folder in (out, *out.absolute().parents) if os.path.lexists(folder))
    if not nearest.is_dir():
        raise ValueError(f"--out must be a folder, and {nearest} is a file")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise ValueError(f"there is no permission to write in {nearest}")
