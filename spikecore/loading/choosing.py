"""Choose one array from a file's table of contents, before any is read."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace

from spikecore.core.labels import Labels
from spikecore.core.machine import memory_limit
from spikecore.core.options import Array

SPARSE = "a sparse array"
# The fields in which the Tensor Toolbox, TensorLy, SciPy, pydata/sparse and AnnData keep one array in pieces.
_FORMS = {
    ("subs", "vals"): SPARSE,
    ("data", "indices", "indptr"): SPARSE,
    ("data", "shape", "coords"): SPARSE,
    ("data", "shape", "row", "col"): SPARSE,
    ("data", "shape", "offsets"): SPARSE,
    ("core", "u"): "a tensor in Tucker form",
    ("core", "factors"): "a tensor in Tucker form",
    ("lambda", "u"): "a tensor in CP form",
    ("weights", "factors"): "a tensor in CP form",
    ("tsize", "data"): "an unfolded tensor",
}
_MOST_LISTED = 30


class Unusable(Exception):
    """Why a file gives no tensor, in words that follow the file's name."""


@dataclass(frozen=True)
class Stored:
    """A dense numeric array that `read` would return."""

    name: str
    shape: tuple[int, ...]
    itemsize: int
    read: Callable[[], Array]
    alias: str | None = None


@dataclass(frozen=True)
class Skipped:
    """Something that may be the user's tensor and that we cannot read. Its `pieces` are never taken for the data."""

    name: str
    what: str
    pieces: tuple[str, ...] = ()


def pieced_together(name: str, prefix: str, fields: Collection[str]) -> Iterator[Skipped]:
    """Recognise a struct or a group whose fields, named `prefix` + field, are the pieces of one array."""
    for pieces, what in _FORMS.items():
        if all(piece in fields for piece in pieces):
            yield Skipped(name, what, tuple(prefix + piece for piece in pieces))


def read_chosen(contents: Iterable[Stored | Skipped], variable: str | None) -> tuple[Array, Labels]:
    chosen = _choose(list(contents), variable)
    require_room(repr(chosen.name), chosen.shape, chosen.itemsize)
    return chosen.read(), replace(Labels.of(None, chosen.shape), name=chosen.name)


def require_room(what: str, shape: tuple[int, ...], itemsize: int, advice: str = "save a part of it") -> None:
    if (size := math.prod(shape) * itemsize) > (limit := memory_limit()):
        needed = f"{size / 2**30:,.1f} GiB" if size < 2**70 else f"over 10^{len(str(size)) - 10} GiB"
        raise Unusable(
            f"is too large: {what} of shape {shape} needs {needed} of memory "
            f"and this process may use {limit / 2**30:,.1f} GiB; {advice}"
        )


def _choose(contents: list[Stored | Skipped], variable: str | None) -> Stored:
    arrays = [entry for entry in contents if isinstance(entry, Stored) and len(entry.shape) > 1 and all(entry.shape)]
    skipped = [entry for entry in contents if isinstance(entry, Skipped)]
    if variable is not None:
        for entry in [e for e in arrays if e.name == variable] + [e for e in arrays if e.alias == variable]:
            return entry
    pieces = [piece for entry in skipped for piece in entry.pieces]
    arrays = [entry for entry in arrays if not any(_is_within(entry.name, piece) for piece in pieces)]
    found = [entry for entry in arrays if _is_within(entry.name, variable)]
    unread = [entry for entry in skipped if _is_within(entry.name, variable)]
    best = [entry for entry in found if len(entry.shape) > 2] or found
    if len(best) == 1 and not unread:
        return best[0]

    passed_over = listing(f"{entry.name or 'its top level'} ({entry.what})" for entry in unread or skipped)
    note = f"; skipped {passed_over}; to use that, save it as a full numeric array" if skipped else ""
    if not arrays:
        raise Unusable(f"holds no tensor: it has no dense numeric array with 2 or more dimensions{note}")
    problem = "holds several tensors" if found else f"has no tensor named {variable!r}"
    if unread:
        problem, note, best = f"has a part that cannot be read: {passed_over}", "", found
    choices = listing(f"{entry.name} {entry.shape}" for entry in sorted(best or arrays, key=lambda entry: entry.name))
    raise Unusable(f"{problem}; choose one with variable: {choices}{note}")


def _is_within(name: str, scope: str | None) -> bool:
    return scope is None or name == scope or name.startswith((f"{scope}.", f"{scope}[", f"{scope}/"))


def listing(items: Iterable[str]) -> str:
    texts = list(items)
    return ", ".join(texts[:_MOST_LISTED]) + f" and {len(texts) - _MOST_LISTED} more" * (len(texts) > _MOST_LISTED)
