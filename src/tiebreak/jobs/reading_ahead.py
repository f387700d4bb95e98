"""A first pass over a job's input, so that it can say what it may cost."""

import os
from collections.abc import Iterator, Sized

from tiebreak.records.io.frames import is_frame
from tiebreak.records.io.reading import Dataset
from tiebreak.records.record import Record


def read_ahead(dataset: Dataset) -> Iterator[Record] | None:
    """None if reading would use the input up, as it does a pipe or a generator."""
    if dataset.given is not None:
        can_repeat = isinstance(dataset.given, Sized) or is_frame(dataset.given)
    else:
        can_repeat = all(source.path != "-" and os.path.isfile(source.path) for source in dataset.sources)
    return iter(dataset) if can_repeat else None
