"""A figure as PNG and PDF."""

import io
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image, PngImagePlugin

from spikecore.reproduce.publishing import files

_EXACT = 32


def as_png(figure: Figure) -> bytes:
    """With a palette of 256 colours a plot looks the same, at a third of the size."""
    full, small, about = io.BytesIO(), io.BytesIO(), PngImagePlugin.PngInfo()
    figure.savefig(full, format="png", pil_kwargs={"compress_level": 0})
    about.add_text("Software", files.MAKER)
    _with_palette(Image.open(full).convert("RGB")).save(small, "png", pnginfo=about)
    return small.getvalue()


def _with_palette(image: Image.Image) -> Image.Image:
    """The commonest colours stay exact, or the pale bands of two similar curves would merge."""
    coarse = image.quantize(256 - _EXACT, Image.Quantize.MAXCOVERAGE)
    exact = [colour for _, colour in sorted(image.getcolors(image.width * image.height) or [])[-_EXACT:]]
    palette, pixels = (coarse.getpalette() or [])[: 3 * (256 - _EXACT)], np.array(coarse)
    codes = np.asarray(image.convert("RGBX")).view("<u4")[..., 0] & 0xFFFFFF
    for red, green, blue in np.array(exact).tolist():
        pixels[codes == red | green << 8 | blue << 16] = len(palette) // 3
        palette += [red, green, blue]
    result = Image.fromarray(pixels)
    result.putpalette(palette)
    return result


def save(figure: Figure, png: bytes, folder: Path, name: str) -> None:
    pdf = io.BytesIO()
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None, "Creator": files.MAKER})
    files.place_figure(folder / f"{name}.png", png)
    files.place_figure(folder / f"{name}.pdf", pdf.getvalue())
