"""What keeps an output from harming an input, or another writer."""

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from tiebreak.errors import InputError, TiebreakError
from tiebreak.records.io.reading import Dataset, PathLike

FEWEST_TO_RECOGNISE = 32
"""Bytes from a pipe that must equal the start of a file, for it to count as that file."""


def protect_inputs(output: PathLike | None, *inputs: Dataset | PathLike | None) -> None:
    """Refuse an output that is an input by any path or link, is a file in an input folder, or is a folder with one.

    None and `-` stand for standard output, which the shell may have pointed at an input.
    """
    is_stream = output in (None, "-")
    target = status(sys.stdout if is_stream else output)
    if target is None or not (stat.S_ISREG(target.st_mode) or stat.S_ISDIR(target.st_mode)):
        return
    given = [item for item in inputs if item is not None]
    for path in (path for item in given for path in (item.files() if isinstance(item, Dataset) else [item])):
        if _is_stdin(output, target) if path == "-" else _overlaps(output, target, path):
            where = "standard output" if is_stream else output
            what = "the file on standard input" if path == "-" else f"the input {path}"
            raise InputError(f"writing to {where} would destroy {what}; give another output")


def status(file: PathLike | IO[Any] | None) -> os.stat_result | None:
    """None for a missing file, or a stream with no file behind it."""
    with suppress(OSError, ValueError, AttributeError):
        if isinstance(file, str | os.PathLike):
            # Writing to missing/../name reaches name, though the system finds nothing at that path.
            return os.stat(file if os.path.exists(file) else os.path.realpath(file))
        return os.fstat(file.fileno()) if file else None
    return None


def is_same(file: PathLike | IO[Any] | None, known: os.stat_result | None) -> bool:
    found = status(file)
    return found is not None and known is not None and os.path.samestat(found, known)


def _overlaps(output: PathLike | None, target: os.stat_result, path: PathLike) -> bool:
    holders = [*Path(path).absolute().parents, *Path(path).resolve().parents] if status(path) else []
    held = Path(path).rglob("*") if os.path.isdir(path) and output not in (None, "-") else ()
    return any(is_same(other, target) for other in (path, *holders, *held))


def _is_stdin(output: PathLike | None, target: os.stat_result) -> bool:
    if is_same(sys.stdin, target):
        return True
    source, peek = status(sys.stdin), getattr(getattr(sys.stdin, "buffer", None), "peek", None)
    if not (source and stat.S_ISFIFO(source.st_mode) and peek and output and os.path.isfile(output)):
        return False
    # A pipe does not say where it comes from, but `cat FILE |` sends that file's bytes.
    start = peek(1)
    with open(output, "rb") as file:
        return len(start) >= min(FEWEST_TO_RECOGNISE, target.st_size) > 0 and file.read(len(start)) == start


def is_stream(path: PathLike | None) -> bool:
    """Standard output, a pipe or a device, which is written to and never replaced."""
    found = status(path)
    return path in (None, "-") or is_same(sys.stdout, found) or bool(found and _is_special(found))


def _is_special(found: os.stat_result) -> bool:
    return not stat.S_ISREG(found.st_mode) and not stat.S_ISDIR(found.st_mode)


@contextmanager
def claimed(path: PathLike | None) -> Iterator[None]:
    """Be the one writer of a file or folder. The system lets go of the claim if the process dies."""
    if path is None or is_stream(path):
        yield
        return
    from filelock import FileLock, Timeout

    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(target.with_name(f".{target.name}.lock"), timeout=0, thread_local=False)
    try:
        lock.acquire()
    except Timeout:
        raise TiebreakError(f"another run is writing {path}; wait for it to end, or give another output") from None
    try:
        yield
    finally:
        with suppress(OSError):  # Windows keeps an open file, and filelock then removes it.
            os.unlink(lock.lock_file)
        lock.release()
