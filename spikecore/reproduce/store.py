"""One experiment's rows: an append-only CSV, with its provenance in a JSON file beside it."""

import csv
import hashlib
import io
import json
import logging
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from spikecore.reproduce.experiment import Experiment, Key, Row

FORMAT = 1
_RUN_ID = re.compile(r"r[0-9a-f]{8}")

log = logging.getLogger("spikecore")


class DamagedStoreError(ValueError):
    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(
            f"{path} cannot be read: {cause}. It was left as it is; repair it, or move it away to start anew"
        )


class Store:
    """Anyone may `read`. To write, hold `writing`, which admits one process at a time."""

    def __init__(self, folder: Path, experiment: Experiment) -> None:
        self.path = folder / f"{experiment.name}.csv"
        self.provenance_path = folder / f"{experiment.name}.provenance.json"
        self._key_types = experiment.key_types
        self._measures = list(experiment.measures)
        self.columns = ["format", *self._key_types, *self._measures, "run"]
        self._runs: dict[str, Any] = {}

    def key(self, row: Row) -> Key:
        return tuple(row[name] for name in self._key_types)

    def read(self) -> dict[Key, Row]:
        """Return every row, of any settings or revision."""
        return self._parse(self._split()[0])

    def runs(self) -> dict[str, Any]:
        """Return the provenance record of each value of the `run` column."""
        if not self.provenance_path.exists():
            return {}
        try:
            return dict(json.loads(self.provenance_path.read_text("utf-8-sig"))["runs"])
        except (ValueError, KeyError, TypeError) as error:
            raise DamagedStoreError(self.provenance_path, f"it is not a provenance record ({error})") from error

    @contextmanager
    def writing(self) -> Iterator[dict[Key, Row]]:
        """Wait for any other writer, mend an interrupted last line, and yield the rows so far."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.path.with_name(f".{self.path.name}.lock"))
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            log.warning("waiting for another run that is writing %s", self.path)
            lock.acquire()
        try:
            whole, torn = self._split()
            rows, self._runs = self._parse(whole), self.runs()
            if torn:
                log.warning("%s ends in a half-written line, which will be computed again", self.path)
                with self.path.open("r+b") as file:
                    file.truncate(len(whole))
            if not whole:
                write_atomically(self.path, ",".join(self.columns) + "\n")
            elif not whole.endswith(b"\n"):
                self._append("\n")
            yield rows
        finally:
            lock.release()

    def register(self, record: dict[str, Any], run: str | None = None) -> str:
        """Save a provenance record, and return its name for the `run` column."""
        run = run or "r" + hashlib.sha256(json.dumps(record, sort_keys=True).encode()).hexdigest()[:8]
        if run not in self._runs:
            self._runs[run] = record
            write_atomically(self.provenance_path, json.dumps({"format": FORMAT, "runs": self._runs}, indent=1) + "\n")
        return run

    def append(self, rows: Iterable[Row]) -> None:
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(
            [FORMAT, *self.key(row), *(_text(row[name]) for name in self._measures), row["run"]] for row in rows
        )
        self._append(text.getvalue())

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
        started = line.split(",")[0] == str(FORMAT) and line.isprintable() and line.count(",") < len(self.columns)
        if newline and started and not _RUN_ID.search(line):
            return head + newline, last
        return content, b""

    def _parse(self, content: bytes) -> dict[Key, Row]:
        try:
            lines = list(csv.reader(io.StringIO(content.decode("utf-8-sig"), newline="")))
        except (UnicodeDecodeError, csv.Error) as error:
            raise DamagedStoreError(self.path, f"it is not UTF-8 CSV ({error})") from error
        if lines and lines[0] != self.columns:
            raise DamagedStoreError(self.path, f"its first line should be {','.join(self.columns)}")
        rows: dict[Key, Row] = {}
        for number, fields in enumerate(lines[1:], start=2):
            if any(field.strip() for field in fields):
                try:
                    row = self._row(fields)
                except ValueError as error:
                    raise DamagedStoreError(self.path, f"line {number}: {error}") from error
                rows.setdefault(self.key(row), row)
        return rows

    def _row(self, fields: Sequence[str]) -> Row:
        if len(fields) != len(self.columns):
            raise ValueError(f"{len(fields)} fields where {len(self.columns)} belong")
        text = dict(zip(self.columns, map(str.strip, fields), strict=True))
        if text["format"] != str(FORMAT):
            raise ValueError(f"format {text['format']!r}, but this version of spikecore reads format {FORMAT}")
        if not _RUN_ID.fullmatch(text["run"]):
            raise ValueError(f"{text['run']!r} is not the name of a run")
        keys = {name: kind(text[name]) for name, kind in self._key_types.items()}
        measures = {name: math.nan if text[name] in ("NA", "") else float(text[name]) for name in self._measures}
        return {**keys, **measures, "run": text["run"]}


def rounded(value: float) -> float:
    """A measure as it will be read back, so that fresh and stored rows give the same figures."""
    return float(f"{value:.7g}")


def _text(value: float) -> str:
    return "NA" if math.isnan(value) else f"{value:.7g}"


def write_atomically(path: Path, text: str) -> None:
    draft = path.with_name(f".{path.name}.tmp")
    draft.write_text(text, encoding="utf-8", newline="\n")
    draft.replace(path)
