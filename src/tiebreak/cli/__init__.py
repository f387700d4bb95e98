"""Arguments and exit codes. Each command is one call to the library."""

import logging
import os
import signal
import sys

from tiebreak.errors import TiebreakError


class _StandardError(logging.Handler):
    """Looks the stream up on each line, since a progress bar swaps it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr)


def main() -> None:
    from tiebreak.cli.app import app

    logger = logging.getLogger("tiebreak")
    logger.handlers, logger.propagate = [_StandardError()], False
    logger.setLevel(logging.INFO)
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that half-written files are removed
    try:
        app()
    except (TiebreakError, OSError) as error:
        print(f"tiebreak: {' '.join(str(error).splitlines())}", file=sys.stderr)
        sys.exit(2)
