"""Where the notebooks, the manual and the stored results are, in a checkout or in an installed wheel."""

import os
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]

IS_CHECKOUT = not (_PACKAGE / "bundle").is_dir()
ROOT = _PACKAGE.parent if IS_CHECKOUT else _PACKAGE / "bundle"
NOTEBOOKS = Path(os.environ.get("SPIKECORE_NOTEBOOKS") or ROOT / "notebooks").expanduser().resolve()
DOCS = ROOT / "docs"
STORED = ROOT / "figures" / "data"


def notebook_names() -> list[str]:
    return sorted(path.stem for path in NOTEBOOKS.glob("[0-9][0-9]_*.ipynb"))
