"""Model results on disk, keyed by a hash of content, model and settings. No text is stored."""

import os
import sqlite3
import time
from binascii import crc32
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from tiebreak.errors import TiebreakError
from tiebreak.models.protocol import Failure, Model
from tiebreak.options import CacheLike
from tiebreak.progress import log
from tiebreak.records.digest import digest
from tiebreak.wording import counted

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike, NDArray

Item = TypeVar("Item")
Results = dict[str, bytes | Failure]
RECHECKED = (3, 12)
"""How many stored results an endpoint is asked for again: a few, and more if those differ, as they may by chance."""
RECHECK_SECONDS = 600
NOISE = 0.15
"""How far a server's batching and rounding may move a score."""


def default_folder() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("TIEBREAK_CACHE") or home / "tiebreak")


class Cache:
    def __init__(self, folder: CacheLike = None) -> None:
        self.folder = None if folder is False else Path(folder) if isinstance(folder, str | Path) else default_folder()
        self.hits = 0
        """Results that came from the disk."""
        self._trusted_until: dict[str, float] = {}

    def notes(self) -> list[str]:
        """What a run's summary says of it."""
        return [f"{counted(self.hits, 'score')} came from the cache."] if self.hits else []

    def remember(
        self,
        scope: str,
        items: Sequence[Item],
        compute: Callable[[list[Item]], Sequence[bytes | Failure]],
        model: Model | None = None,
        same: Callable[[bytes, bytes], bool] = bytes.__eq__,
    ) -> list[bytes | Failure]:
        """Compute each distinct item that is not stored yet. Failures are not stored, so a rerun tries them again.

        Name the `model` that `compute` asks. An endpoint's weights can change under one fingerprint, so a few of its
        stored results are asked for again, and all are forgotten if most of those are no longer the `same`.
        """
        keys = [digest(scope, item) for item in items]
        wanted = dict(zip(keys, items, strict=True))
        stored = self._read(scope, wanted)

        def ask(some: list[str]) -> Results:
            return dict(zip(some, compute([wanted[key] for key in some]), strict=True)) if some else {}

        fresh: Results = {}
        if model and model.is_remote and stored and time.time() > self._trusted_until.get(scope, 0):
            fresh = self._unless_trusted(scope, model, stored, ask, same)
            stored = {} if fresh else stored
        fresh |= ask([key for key in wanted if key not in stored and key not in fresh])
        if fresh:
            self._write(scope, fresh, model.revision if model else None)
        self.hits += len(stored)
        known = fresh | stored
        return [known[key] for key in keys]

    def vectors(
        self,
        scope: str,
        items: Sequence[Item],
        compute: Callable[[list[Item]], Sequence["ArrayLike | Failure"]],
        model: Model | None = None,
    ) -> list["NDArray[np.float32] | Failure"]:
        """`remember` for numbers. Fresh results are rounded like stored ones, so a cache never changes a pick."""
        import numpy as np

        def as_bytes(missing: list[Item]) -> list[bytes | Failure]:
            return [x if isinstance(x, Failure) else np.asarray(x, dtype="<f4").tobytes() for x in compute(missing)]

        def close(old: bytes, new: bytes) -> bool:
            before, now = np.frombuffer(old, "<f4"), np.frombuffer(new, "<f4")
            return len(old) == len(new) and np.allclose(before, now, rtol=0.02, atol=NOISE, equal_nan=True)

        results = self.remember(scope, items, as_bytes, model, close)
        return [x if isinstance(x, Failure) else np.frombuffer(x, "<f4") for x in results]

    def _unless_trusted(
        self,
        scope: str,
        model: Model,
        stored: dict[str, bytes],
        ask: Callable[[list[str]], Results],
        same: Callable[[bytes, bytes], bool],
    ) -> Results:
        """Nothing if the stored results still hold, and otherwise the new ones that showed it."""
        for size in RECHECKED:
            fresh = ask(sorted(stored)[:size])
            agree = [same(stored[key], value) for key, value in fresh.items() if isinstance(value, bytes)]
            if not agree:  # The endpoint is failing, so nothing can be shown either way.
                return fresh
            if self._was_renamed(scope, model):
                break
            if 2 * sum(agree) >= len(agree):
                fresh = {}
                break
        if fresh:
            log.warning("%s no longer answers as it did, so its cached results were dropped", model.name)
            self._forget(scope)
        self._trusted_until[scope] = time.time() + RECHECK_SECONDS
        return fresh

    def _read(self, scope: str, keys: Iterable[str]) -> dict[str, bytes]:
        with self._database() as database:
            query = "SELECT key, value, checksum FROM results WHERE scope = ? AND key = ?"
            rows = [database.execute(query, (digest(scope), key)).fetchone() for key in keys]
        return {key: value for key, value, checksum in filter(None, rows) if checksum == crc32(value)}

    def _write(self, scope: str, results: Results, revision: str | None) -> None:
        name = digest(scope)
        rows = [(name, key, value, crc32(value)) for key, value in results.items() if isinstance(value, bytes)]
        with self._database() as database:
            database.executemany("INSERT OR REPLACE INTO results VALUES (?, ?, ?, ?)", rows)
            if revision:
                database.execute("INSERT OR IGNORE INTO revisions VALUES (?, ?)", (name, revision))

    def _was_renamed(self, scope: str, model: Model) -> bool:
        with self._database() as database:
            row = database.execute("SELECT revision FROM revisions WHERE scope = ?", (digest(scope),)).fetchone()
        return bool(row and model.revision and row[0] != model.revision)

    def _forget(self, scope: str) -> None:
        with self._database() as database:
            database.execute("DELETE FROM results WHERE scope = ?", (digest(scope),))
            database.execute("DELETE FROM revisions WHERE scope = ?", (digest(scope),))

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        if self.folder:
            self.folder.mkdir(parents=True, exist_ok=True)
        path = self.folder / "results-v2.sqlite" if self.folder else ":memory:"
        try:
            with closing(sqlite3.connect(path, timeout=60)) as database, database:
                database.execute(
                    "CREATE TABLE IF NOT EXISTS results (scope TEXT, key TEXT, value BLOB, checksum INT, "
                    "PRIMARY KEY (scope, key))"
                )
                database.execute("CREATE TABLE IF NOT EXISTS revisions (scope TEXT PRIMARY KEY, revision TEXT)")
                yield database
        except sqlite3.DatabaseError as error:
            raise TiebreakError(f"{path}: {error}; free some space or delete this cache, or pass --cache") from None
