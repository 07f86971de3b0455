"""Which stored rows count as today's.

A *batch* is the rows of one estimator that have one stamp. If only the library has changed since, a few of them are
computed again. A batch from a release that did not tell the library from the reader's code has each point computed
once, as has one that is carried over. The provenance then records the stamp that the batch last agreed with.
"""

import logging
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple, TypeAlias

import numpy as np

from spikecore.core.machine import memory_limit
from spikecore.reproduce.plan import STAMP_COLUMNS, Design, Key, Row, Stamp, estimator_of
from spikecore.reproduce.storage.digest import SMALLEST
from spikecore.reproduce.storage.store import Store

# Another BLAS stops an iteration one step sooner or later, which moves a result by about this much.
_RELATIVE, _ABSOLUTE = 5e-3, 5e-4
# A measure below this is taken for rounding error.
ROUNDING = 1e-6

Compute: TypeAlias = Callable[[list[Key]], dict[Key, Row]]

stamp_of = operator.itemgetter(*STAMP_COLUMNS)
_warn_once = cache(logging.getLogger("spikecore").warning)


class Batch(NamedTuple):
    estimator: str
    stamps: list[Stamp]  # Its own, and the one that it last agreed with, if any.
    rows: dict[Key, Row]

    def has_code_of(self, today: Stamp) -> bool:
        return any(stamp[1:] == today[1:] for stamp in self.stamps)

    def is_from_a_release(self, experiment: Design) -> bool:
        library, _, revision = self.stamps[-1]
        return library < SMALLEST and (revision >= SMALLEST or revision == experiment.revision)


def batches(store: Store, stamps: Mapping[str, Stamp]) -> list[Batch]:
    """Those of the estimators in `stamps`, the latest first."""
    key, agreed = operator.itemgetter(*store.experiment.axes, "replicate", "seed"), store.provenance()["agrees"]
    found = dict[tuple[str, Stamp], dict[Key, Row]]()
    for row in store.read():
        found.setdefault((estimator_of(row), stamp_of(row)), {}).setdefault(key(row), row)
    return [
        Batch(name, [stamp, *filter(None, [tuple(agreed.get(_label(name, stamp), ()))])], rows)
        for (name, stamp), rows in reversed(found.items())
        if name in stamps
    ]


def _label(estimator: str, stamp: Stamp) -> str:
    return f"{estimator} {'.'.join(map(str, stamp))}"


def unchecked_rows(store: Store, stamps: Mapping[str, Stamp]) -> dict[Key, Row]:
    """The rows of today's experiment and estimators, whichever library made them."""
    own = [batch for batch in batches(store, stamps) if batch.has_code_of(stamps[batch.estimator])]
    return {key: row for batch in reversed(own) for key, row in batch.rows.items()}


def checked(
    store: Store, stamps: Mapping[str, Stamp], wanted: set[Key] | None, compute: Compute
) -> Iterator[tuple[Batch, str | None]]:
    """Yield each batch that may serve `wanted`, or else every one, with how it differs from today's rows if it does."""
    experiment, trusted = store.experiment, dict[Key, Row]()
    for batch in sorted(batches(store, stamps), key=lambda batch: stamps[batch.estimator] not in batch.stamps):
        today, found = stamps[batch.estimator], None
        if today not in batch.stamps:
            is_own = batch.has_code_of(today)
            may_serve = is_own or batch.is_from_a_release(experiment)
            if wanted is not None and not (may_serve and wanted & (batch.rows.keys() - trusted.keys())):
                continue
            try:
                sample = (a_few if is_own else each_point)(experiment, list(batch.rows))
                found = difference(experiment, trusted, batch.rows) if sample else "none of them can be computed here"
                found = found or difference(experiment, compute(sample), batch.rows)
            except Exception as error:  # The rows that are wanted may still be computable.
                found = f"a stored point gives {type(error).__name__}: {error}"
            if not found and store.is_held:
                store.note("agrees", _label(batch.estimator, batch.stamps[0]), list(today))
        trusted = trusted if found else batch.rows | trusted
        yield batch, found


def current_rows(store: Store, stamps: Mapping[str, Stamp], wanted: Iterable[Key], compute: Compute) -> dict[Key, Row]:
    rows: dict[Key, Row] = {}
    for batch, found in checked(store, stamps, set(wanted), compute):
        if found:
            name = store.experiment.name
            _warn_once(f"Rows of {name} are computed again. They were stored with another library, and {found}")
        else:
            rows = batch.rows | rows
    return rows


def each_point(experiment: Design, keys: Sequence[Key]) -> list[Key]:
    """The first row of each point that today's axes can hold, and this machine's memory."""
    kinds, limit, firsts = [*experiment.kinds.values(), int, int], memory_limit(), []
    for key in {key[:-2]: key for key in reversed(keys)}.values():
        with suppress(ValueError, OverflowError):
            typed = tuple(kind(value) for kind, value in zip(kinds, key, strict=True))
            if all(map(operator.eq, typed, key)) and experiment.memory(experiment.cell_of(typed)) <= limit:
                firsts.append(typed)
    return sorted(firsts)


def a_few(experiment: Design, keys: Sequence[Key]) -> list[Key]:
    """For each estimator the least, middle and greatest point, and the least at each law or other name.

    At both ends of a range most estimators agree, by all succeeding or all failing.
    """
    chosen, points = dict[tuple[object, ...], Key](), dict[str, list[Key]]()
    for key in each_point(experiment, keys):
        row = dict(zip(experiment.axes, key, strict=False))
        (own := points.setdefault(estimator_of(row), [])).append(key)
        chosen[estimator_of(row), "middle"], chosen[estimator_of(row), "last"] = own[len(own) // 2], key
        for value in [None, *(value for value in key if isinstance(value, str))]:
            chosen.setdefault((estimator_of(row), "first", value), key)
    return list(dict.fromkeys(chosen.values()))


def difference(experiment: Design, now: Mapping[Key, Row], then: Mapping[Key, Row]) -> str | None:
    """Describe a row that both have, and in which they disagree."""
    keys = [key for key in now if key in then]
    for name in experiment.measures if keys else ():
        new, old = (np.array([rows[key][name] for key in keys]) for rows in (now, then))
        scale = np.abs(old[np.isfinite(old)]).max(initial=0)
        close = np.isclose(new, old, _RELATIVE, np.clip(_RELATIVE * scale, ROUNDING, _ABSOLUTE), equal_nan=True)
        if not close.all():
            at = int(np.argmin(close))
            point = ", ".join(f"{axis} = {then[keys[at]][axis]}" for axis in [*experiment.axes, "replicate"])
            return f"{name} was {old[at]:.3g} and is {new[at]:.3g} at {point}"
    return None
