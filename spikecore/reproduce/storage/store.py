"""One experiment's rows: an append-only CSV, with its provenance in a JSON file beside it."""

import csv
import hashlib
import io
import json
import logging
import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import filelock

from spikecore.reproduce.plan import STAMP_COLUMNS, Design, Row

FORMAT = 1
_FIXED = ("replicate", "seed", *STAMP_COLUMNS)
_RUN_ID = re.compile(r"r[0-9a-f]{8}")

log = logging.getLogger("spikecore")


class DamagedStoreError(ValueError):
    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(
            f"{path} cannot be read: {cause}. It was left as it is; repair it, or move it away to start anew"
        )


class Store:
    """Anyone may read. To write, hold `writing`, which admits one process at a time."""

    def __init__(self, folder: Path, experiment: Design) -> None:
        self.path = folder / f"{experiment.name}.csv"
        self.provenance_path = folder / f"{experiment.name}.provenance.json"
        self.experiment, self.is_held = experiment, False

    def read(self) -> list[Row]:
        """Return every row, of any settings or revision. Do not change them."""
        return self._parse(self._split()[0])[1]

    def provenance(self) -> dict[str, Any]:
        """Under "runs", the record of each value of the `run` column; under "agrees", which rows were checked."""
        if not self.provenance_path.exists():
            return {"format": FORMAT, "runs": {}, "agrees": {}}
        try:
            record = json.loads(self.provenance_path.read_text("utf-8-sig"))
            return {**record, "runs": dict(record["runs"]), "agrees": dict(record.get("agrees", {}))}
        except (ValueError, KeyError, TypeError) as error:
            raise DamagedStoreError(self.provenance_path, f"it is not a provenance record ({error})") from error

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Wait for any other writer, and mend an interrupted last line."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.path.with_name(f".{self.path.name}.lock"))
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            log.warning("waiting for another run that is writing %s", self.path)
            lock.acquire()
        try:
            whole, torn = self._split()
            self._header, self._record = self._parse(whole)[0], self.provenance()
            if torn:
                log.warning("%s ends in a half-written line, which will be computed again", self.path)
                with self.path.open("r+b") as file:
                    file.truncate(len(whole))
            if whole and not whole.endswith(b"\n"):
                self._append("\n")
            self.is_held = True
            yield
        finally:
            self.is_held = False
            lock.release()

    def note(self, section: str, name: str, entry: Any) -> None:
        """Set one entry of the provenance."""
        if self._record[section].get(name) != entry:
            self._record[section][name] = entry
            write_atomically(self.provenance_path, json.dumps(self._record, indent=1) + "\n")

    def register(self, record: dict[str, Any]) -> str:
        """Save the record of a run, and return its name for the `run` column."""
        run = "r" + hashlib.sha256(json.dumps(record, sort_keys=True).encode()).hexdigest()[:8]
        self.note("runs", run, record)
        return run

    def append(self, rows: Collection[Row]) -> None:
        experiment = self.experiment
        # An option needs no column while it keeps its usual value.
        varied = [name for name, usual in experiment.options.items() if any(row[name] != usual for row in rows)]
        axes = [*(experiment.options if varied else []), *experiment.cells, *experiment.variants]
        self._widen(axes)
        self._append(_as_csv([self._text(row, name) for name in self._header] for row in rows))

    def _text(self, row: Row, name: str) -> Any:
        if name in self.experiment.measures:
            return "NA" if math.isnan(row[name]) else f"{row[name]:.7g}"
        return FORMAT if name == "format" else row.get(name, "NA")

    def _widen(self, axes: list[str]) -> None:
        """Give the file any columns that it lacks. Its rows keep their text, and their value of an option."""
        header = self._header or ["format", *_FIXED, "run"]
        middle, experiment = header.index("replicate"), self.experiment
        new_axes, new_measures = (
            [name for name in names if name not in header] for names in (axes, experiment.measures)
        )
        wider = [*header[:middle], *new_axes, *header[middle:-1], *new_measures, "run"]
        if wider != self._header:
            old = csv.DictReader(io.StringIO(self._split()[0].decode("utf-8-sig"), newline=""))
            lines = ([row.get(name, experiment.options.get(name, "NA")) for name in wider] for row in old if row["run"])
            write_atomically(self.path, _as_csv([wider, *lines]))
            self._header = wider

    def _append(self, text: str) -> None:
        size = self.path.stat().st_size
        try:
            with self.path.open("ab") as file:
                file.write(text.encode())
        except OSError as error:
            with self.path.open("r+b") as file:
                file.truncate(size)
            raise OSError(error.errno, f"{error.strerror}; the rows saved so far are intact", str(self.path)) from error

    def _split(self) -> tuple[bytes, bytes]:
        """Return the file's complete lines, and the start of a row whose writing was cut short."""
        content = self.path.read_bytes() if self.path.exists() else b""
        head, newline, last = content.rpartition(b"\n")
        line = last.decode("latin-1")
        started = (
            line.split(",")[0] == str(FORMAT)
            and line.isprintable()
            and line.count(",") <= head.partition(b"\n")[0].count(b",")
        )
        if newline and started and not _RUN_ID.search(line):
            return head + newline, last
        return content, b""

    def _parse(self, content: bytes) -> tuple[list[str], list[Row]]:
        experiment = self.experiment
        kinds = experiment.kinds | dict.fromkeys(_FIXED, int) | dict.fromkeys(experiment.measures, float)
        try:
            return _parse(content, tuple(kinds.items()), tuple(experiment.options.items()))
        except (ValueError, csv.Error) as error:
            raise DamagedStoreError(self.path, str(error)) from error


@lru_cache(maxsize=4)
def _parse(content: bytes, kinds: tuple[tuple[str, type], ...], options: Any) -> tuple[list[str], list[Row]]:
    """The header, and the rows. A value that is absent is an option's usual one, or else NaN."""
    header, *lines = list(csv.reader(io.StringIO(content.decode("utf-8-sig"), newline=""))) or [[]]
    if content and not (header[:1] == ["format"] and header[-1] == "run" and {*_FIXED} <= {*header}):
        raise ValueError(f"its first line should be format,...,{','.join(_FIXED)},...,run")
    blank = dict.fromkeys(dict(kinds), math.nan) | dict(options)
    readers = [(name, header.index(name), _reader(kind, blank[name])) for name, kind in kinds if name in header]
    rows = []
    for number, fields in enumerate(lines, start=2):
        if "".join(fields).strip():
            try:
                _check(fields, len(header))
                rows.append(
                    blank | {name: read(fields[at]) for name, at, read in readers} | {"run": fields[-1].strip()}
                )
            except ValueError as error:
                raise ValueError(f"line {number}: {error}") from error
    return header, rows


def _reader(kind: type, absent: Any) -> Callable[[str], Any]:
    @lru_cache(maxsize=1024)
    def read(text: str) -> Any:
        if text.strip() in ("NA", ""):
            return absent
        # An axis of whole numbers may have held reals when the row was written.
        return text.strip() if kind is str else int(text) if kind is int and text.isdigit() else float(text)

    return read


def _check(fields: Sequence[str], count: int) -> None:
    if len(fields) != count:
        raise ValueError(f"{len(fields)} fields where {count} belong")
    if fields[0].strip() != str(FORMAT):
        raise ValueError(f"format {fields[0]!r}, but this version of spikecore reads format {FORMAT}")
    if not _RUN_ID.fullmatch(fields[-1].strip()):
        raise ValueError(f"{fields[-1]!r} is not the name of a run")


def _as_csv(lines: Iterable[Iterable[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(lines)
    return text.getvalue()


def rounded(value: float) -> float:
    """A measure as it will be read back, so that fresh and stored rows give the same figures."""
    return float(f"{value:.7g}")


def write_atomically(path: Path, text: str) -> None:
    draft = path.with_name(f".{path.name}.tmp")
    draft.write_text(text, encoding="utf-8", newline="\n")
    draft.replace(path)
