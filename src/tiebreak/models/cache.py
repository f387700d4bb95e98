"""Model results on disk, keyed by a hash of content, model and settings. No text is stored."""

import os
import sqlite3
from binascii import crc32
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tiebreak.errors import TiebreakError
from tiebreak.models.protocol import Failure
from tiebreak.options import CacheLike
from tiebreak.records.digest import digest

Item = TypeVar("Item")


def default_folder() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("TIEBREAK_CACHE") or home / "tiebreak")


class Cache:
    def __init__(self, folder: CacheLike = None) -> None:
        self.folder = None if folder is False else Path(folder) if isinstance(folder, str | Path) else default_folder()

    def remember(
        self, scope: str, items: Sequence[Item], compute: Callable[[list[Item]], Sequence[bytes | Failure]]
    ) -> list[bytes | Failure]:
        """Compute each distinct item that is not stored yet. Failures are not stored, so a rerun tries them again."""
        keys = [digest(scope, item) for item in items]
        known: dict[str, bytes | Failure] = {}
        with self._database() as database:
            for key in keys:
                row = database.execute("SELECT value, checksum FROM results WHERE key = ?", (key,)).fetchone()
                if row and row[1] == crc32(row[0]):
                    known[key] = row[0]
        missing = {key: item for key, item in zip(keys, items, strict=True) if key not in known}
        if missing:
            fresh = dict(zip(missing, compute(list(missing.values())), strict=True))
            rows = [(key, value, crc32(value)) for key, value in fresh.items() if isinstance(value, bytes)]
            with self._database() as database:
                database.executemany("INSERT OR REPLACE INTO results VALUES (?, ?, ?)", rows)
            known |= fresh
        return [known[key] for key in keys]

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        if self.folder:
            self.folder.mkdir(parents=True, exist_ok=True)
        path = self.folder / "results-v1.sqlite" if self.folder else ":memory:"
        try:
            with closing(sqlite3.connect(path, timeout=60)) as database, database:
                database.execute("CREATE TABLE IF NOT EXISTS results (key TEXT PRIMARY KEY, value BLOB, checksum INT)")
                yield database
        except sqlite3.DatabaseError as error:
            raise TiebreakError(f"{path}: {error}; free some space or delete this cache, or pass --cache") from None

    def vectors(
        self, scope: str, items: Sequence[Item], compute: Callable[[list[Item]], Sequence[ArrayLike | Failure]]
    ) -> list[NDArray[np.float32] | Failure]:
        """`remember` for numbers. Fresh results are rounded like stored ones, so a cache never changes a pick."""

        def as_bytes(missing: list[Item]) -> list[bytes | Failure]:
            return [x if isinstance(x, Failure) else np.asarray(x, dtype="<f4").tobytes() for x in compute(missing)]

        return [x if isinstance(x, Failure) else np.frombuffer(x, "<f4") for x in self.remember(scope, items, as_bytes)]
