"""Where the notebooks and the stored results are, in a checkout or in an installed wheel."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]

IS_CHECKOUT = not (_PACKAGE / "bundle").is_dir()
ROOT = _PACKAGE.parent if IS_CHECKOUT else _PACKAGE / "bundle"
NOTEBOOKS = ROOT / "notebooks"
STORED = ROOT / "figures" / "data"


def notebook_names() -> list[str]:
    return sorted(path.stem for path in NOTEBOOKS.glob("*.ipynb"))
