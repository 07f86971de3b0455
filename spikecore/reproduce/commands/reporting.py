"""`spikecore report`: fit the tensor in a file, and write the page and the results."""

import os
import sys
from argparse import Namespace
from pathlib import Path

from spikecore import loading
from spikecore.reproduce.parameters import as_value


def run(arguments: Namespace) -> None:
    file, out = Path(arguments.file).expanduser(), Path(arguments.out).expanduser()
    rank = None if arguments.rank is None else as_value("rank", arguments.rank, int, 1)
    _require_writable(out)
    X = loading.load_labelled(file, arguments.variable, arguments.missing)

    from spikecore import report  # After a bad file has been refused, since Matplotlib is slow to load.
    from spikecore.reproduce import style

    style.apply()
    options = {name: getattr(arguments, name) for name in ("missing", "nonnegative", "centre", "scale")}
    try:
        found = report.Findings(X, file.name, rank=rank, progress=sys.stderr.isatty(), **options)
    except (ValueError, TypeError) as error:
        raise ValueError(f"no report on {file}: {error}") from None
    page, *others = report.publish(found, out, f"{file.resolve()}\n{X.name}")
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
