"""An append-only, hash-chained log. It lies beside the sealed labels, so every protocol that uses them shares it."""

import json
from base64 import b64decode, b64encode
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from tiebreak.errors import InputError
from tiebreak.records.digest import bytes_digest
from tiebreak.records.duplicates import Seen
from tiebreak.records.io.writing import replacing
from tiebreak.records.record import Record

FORMAT_VERSION = 2
"""An `opened` entry of version 1 lists `questions` by key. Version 2 has `seen`, which knows their copies too."""
Entry = dict[str, Any]


class Ledger:
    def __init__(self, folder: Path) -> None:
        self.path, self._head_path = folder / "ledger.jsonl", folder / "ledger.head"
        self._lines = self.path.read_bytes().splitlines() if self.path.exists() else []
        self.entries: list[Entry] = []
        hashes = [""]
        for number, line in enumerate(self._lines, 1):
            try:
                sealed = json.loads(line)
                entry, claimed = sealed["entry"], sealed["hash"]
                version, is_whole = entry["format_version"], entry["previous"] == hashes[-1] and _hash(entry) == claimed
            except (ValueError, LookupError, TypeError):
                version, is_whole = FORMAT_VERSION, False
            if not is_whole:
                raise InputError(
                    f"{self.path} line {number}: the hash chain is broken, so the ledger was changed; restore it"
                )
            if version > FORMAT_VERSION:
                raise InputError(f"{self.path} has format version {version}, from a newer tiebreak; upgrade")
            self.entries.append(entry)
            hashes.append(claimed)
        # A chain cannot show that its end was cut off. A crash may leave the head one entry behind.
        if (self._head_path.read_text().strip() if self._head_path.exists() else "") not in hashes[-2:]:
            raise InputError(
                f"{self.path} does not end where {self._head_path.name} says, so entries were removed; restore them"
            )
        self.head = hashes[-1]

    def append(self, event: str, protocol: str, **facts: Any) -> None:
        time = datetime.now(UTC).isoformat(timespec="seconds")
        entry = {
            "format_version": FORMAT_VERSION,
            "previous": self.head,
            "time": time,
            "event": event,
            "protocol": protocol,
        }
        entry = json.loads(json.dumps(entry | facts))
        self._write(self._head_path, self.head.encode())
        self.head = _hash(entry)
        self._lines.append(json.dumps({"hash": self.head, "entry": entry}).encode())
        self._write(self.path, b"\n".join(self._lines))
        self._write(self._head_path, self.head.encode())
        self.entries.append(entry)

    @staticmethod
    def _write(path: Path, content: bytes) -> None:
        with replacing(path) as file:
            file.write(content + b"\n")

    def since_freeze(self, protocol: str) -> list[Entry]:
        """The protocol's latest freeze, and all of its entries after that."""
        own = [entry for entry in self.entries if entry["protocol"] == protocol]
        return own[max((place for place, entry in enumerate(own) if entry["event"] == "frozen"), default=len(own)) :]

    def find(self, protocol: str, event: str, **facts: Any) -> Entry | None:
        wanted = {"event": event, **facts}
        return next((entry for entry in self.since_freeze(protocol) if wanted.items() <= entry.items()), None)

    def open_labels(self, protocol: str, stage: str, questions: Seen, opened_before_by: list[str]) -> None:
        seen = b64encode(questions.to_bytes()).decode()
        self.append("opened", protocol, stage=stage, opened_before_by=opened_before_by, seen=seen)

    def openers(self, records: Sequence[Record], apart_from: str) -> dict[str, bool]:
        """Other protocols that opened any of these questions' labels, and whether all that they opened has passed."""
        opened = [entry for entry in self.entries if entry["event"] == "opened" and entry["protocol"] != apart_from]
        names = {entry["protocol"] for entry in opened if any(map(_opened(entry).__contains__, records))}
        return {
            name: all(
                self.find(name, "result", stage=entry["stage"], passed=True)
                for entry in opened
                if entry["protocol"] == name
            )
            for name in sorted(names)
        }


def _opened(entry: Entry) -> Seen:
    if entry["format_version"] == 1:
        return Seen.of_question_keys(entry["questions"])
    return Seen.from_bytes(b64decode(entry["seen"]))


def _hash(entry: Entry) -> str:
    return bytes_digest(json.dumps(entry, sort_keys=True).encode())


@contextmanager
def held(folder: Path) -> Iterator[Ledger]:
    """The ledger, for one process at a time. The lock goes with the process, however that ends."""
    try:
        with FileLock(folder / "ledger.lock", timeout=0):
            yield Ledger(folder)
    except Timeout:
        raise InputError(f"another run holds the ledger in {folder}; wait for it to end") from None
