"""Requests kept as records, on request."""

import os
from pathlib import Path
from typing import Any

from tiebreak.progress import log
from tiebreak.records.io.tabular import json_line


class TrafficLog:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._append(b"")

    def add(self, row: dict[str, Any]) -> None:
        try:
            self._append(json_line(row))
        except OSError as error:
            log.warning("A request could not be logged: %s", error)

    def _append(self, line: bytes) -> None:
        """Readable by its owner alone. A line that does not fit the disk is taken back, so the log stays valid."""
        with open(self._path, "ab", buffering=0, opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            end = file.tell() if file.seekable() else None
            if file.write(line) != len(line):
                if end is not None:
                    file.truncate(end)
                raise OSError("the disk is full")
