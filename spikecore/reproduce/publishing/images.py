"""A figure as PNG and PDF."""

import io
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image, PngImagePlugin

from spikecore.reproduce.publishing import files


def as_png(figure: Figure) -> bytes:
    """With a palette of 256 colours a plot looks the same, at a third of the size."""
    full, small, about = io.BytesIO(), io.BytesIO(), PngImagePlugin.PngInfo()
    figure.savefig(full, format="png", pil_kwargs={"compress_level": 0})
    about.add_text("Software", files.MAKER)
    Image.open(full).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE).save(small, "png", pnginfo=about)
    return small.getvalue()


def save(figure: Figure, png: bytes, folder: Path, name: str) -> None:
    pdf = io.BytesIO()
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None, "Creator": files.MAKER})
    files.place_figure(folder / f"{name}.png", png)
    files.place_figure(folder / f"{name}.pdf", pdf.getvalue())
