"""Content hashes."""

import hashlib
from pathlib import Path
from typing import Any

from pydantic_core import to_json


def digest(*parts: Any) -> str:
    return bytes_digest(to_json(parts))


def bytes_digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def folder_digest(folder: Path) -> str:
    """Every file's name and content, hidden ones aside."""
    names = sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    visible = [name for name in names if not any(part.startswith(".") for part in name.parts)]
    return digest([(name.as_posix(), file_digest(folder / name)) for name in visible])
