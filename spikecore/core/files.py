"""Write files whole or not at all, and never over a user's own. A seal lets a later run know its earlier work."""

import hashlib
import itertools
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


def numbered(path: Path, copy: int) -> Path:
    return path if copy == 1 else path.with_stem(f"{path.stem}_{copy}")


def free_name(path: Path, may_replace: Callable[[Path], bool] = lambda file: False) -> Path:
    """Return `path` or, if the user has something there, the first free name after it. Its folder is made."""
    path.parent.mkdir(parents=True, exist_ok=True)
    names = (numbered(path, copy) for copy in itertools.count(1))
    return next(name for name in names if not os.path.lexists(name) or (name.is_file() and may_replace(name)))


@contextmanager
def drafts(folder: Path) -> Iterator[Path]:
    """A place to write that is on the same disk, so that moving a finished file into `folder` cannot fail halfway."""
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".spikecore", dir=folder, ignore_cleanup_errors=True) as name:
        yield Path(name)


def move_together(files: list[Path], folder: Path) -> list[Path]:
    """Give all the same free number. The first file's name is claimed by creating it, so two runs cannot share one."""
    for copy in itertools.count(1):
        targets = [numbered(folder / file.name, copy) for file in files]
        try:
            if not any(map(os.path.lexists, targets)):
                targets[0].touch(exist_ok=False)
                break
        except FileExistsError:
            continue
    return list(map(Path.replace, files, targets))


def sealed_page(body: bytes) -> bytes:
    return body + f"\n<!-- spikecore {hashlib.sha256(body).hexdigest()} -->".encode()


def is_sealed_page(content: bytes) -> bool:
    return content == sealed_page(content.rpartition(b"\n")[0])
