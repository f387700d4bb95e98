"""Finished rows, kept beside the output until the whole job is written."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from tiebreak.errors import InputError, TiebreakError

VERSION = 1


class Journal:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def get(self, key: str) -> bytes | None:
        row = self._database.execute("SELECT result FROM finished WHERE key = ?", (key,)).fetchone()
        return row and row[0]

    def put(self, results: dict[str, bytes]) -> None:
        with self._database:
            self._database.executemany("INSERT OR REPLACE INTO finished VALUES (?, ?)", results.items())

    def clear(self) -> None:
        with self._database:
            self._database.execute("DELETE FROM finished")


@contextmanager
def open_journal(path: Path, settings: dict[str, Any]) -> Iterator[Journal]:
    """Deleted on success. Refuses to go on from rows that were made under other settings."""
    settings = json.loads(json.dumps({"version": VERSION, **settings}))
    is_needed = True
    try:
        with closing(sqlite3.connect(path, timeout=0)) as database:
            database.execute("PRAGMA locking_mode = EXCLUSIVE")
            database.execute("CREATE TABLE IF NOT EXISTS finished (key TEXT PRIMARY KEY, result BLOB)")
            journal = Journal(database)
            rows = "SELECT count(*) FROM finished WHERE key != 'settings'"
            before = json.loads(journal.get("settings") or "{}") if database.execute(rows).fetchone()[0] else settings
            if changed := [name for name in {**before, **settings} if before.get(name) != settings.get(name)]:
                raise InputError(
                    f"{path} holds an unfinished run with other settings or weights ({', '.join(changed)}); "
                    "restore them, or delete that file to start again"
                )
            journal.put({"settings": json.dumps(settings).encode()})
            try:
                yield journal
                is_needed = False
            except BaseException:
                is_needed = bool(database.execute(rows).fetchone()[0])
                raise
    except sqlite3.DatabaseError as error:
        raise TiebreakError(f"{path}: {error}; free some space, or delete it if damaged") from None
    finally:
        if not is_needed:
            path.unlink(missing_ok=True)
