"""Arguments and exit codes. Each command is one call to the library."""

import atexit
import gc
import logging
import os
import signal
import sys
import traceback

from tiebreak.errors import TiebreakError

MISSED, REFUSED, CRASHED, PIPE_CLOSED = 1, 2, 70, 141


class _StandardError(logging.Handler):
    """Looks the stream up on each line, since a progress bar swaps it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr)


def main() -> None:
    logger = logging.getLogger("tiebreak")
    logger.handlers, logger.propagate = [_StandardError()], False
    logger.setLevel(logging.INFO)
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that half-written files are removed
    gc.set_threshold(100_000)  # Rows are many small objects with no cycles, which Python would search again and again.
    atexit.register(gc.freeze)  # Nor need it search them on the way out.
    try:
        _run()
    except (TiebreakError, OSError) as error:
        print(f"tiebreak: {' '.join(str(error).splitlines())}", file=sys.stderr)
        sys.exit(REFUSED)
    except (SystemExit, KeyboardInterrupt):
        raise
    except BaseException:  # A native library's panic is not an Exception.
        traceback.print_exc()
        print("tiebreak: crashed; the fault is in tiebreak, or in code that it was given to run", file=sys.stderr)
        sys.exit(CRASHED)


def _run() -> None:
    from typer import Exit

    from tiebreak.cli.app import app

    try:
        app()
    except SystemExit as stop:
        # Typer exits 1 on a closed pipe and on EOFError, and so may a user's function. Only a gate's miss is 1.
        if isinstance(stop.__context__, BrokenPipeError):
            sys.exit(PIPE_CLOSED)
        if not isinstance(stop.__context__, Exit) and (stop.code == MISSED or isinstance(stop.code, str)):
            raise RuntimeError(f"the run was ended early, with {stop.code!r}") from stop
        raise
