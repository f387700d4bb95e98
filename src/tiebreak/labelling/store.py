"""The labelled file: where it goes, whether it is there to go on from, and saving it."""

import os
from collections.abc import Iterable
from pathlib import Path

from tiebreak.errors import InputError, TiebreakError
from tiebreak.labelling.sampler import Sampler
from tiebreak.records.draw import FIELD
from tiebreak.records.io.overwriting import is_stream, protect_inputs
from tiebreak.records.io.reading import Dataset, PathLike, read
from tiebreak.records.io.tabular import json_line
from tiebreak.records.io.writing import check_output, is_rewrite, version, write_lines
from tiebreak.records.record import Record

ENDING = "labelled.jsonl"


def output_for(dataset: Dataset, output: PathLike | None) -> Path:
    """Unless told, a file beside the input. One that `label` wrote is its own output."""
    if output is None:
        files = [Path(source.path) for source in dataset.sources if source.path != "-"]
        if len(files) != 1:
            output = ENDING
        elif is_rewrite(files[0], dataset) and next(iter(dataset)).extra(FIELD):
            output = files[0]
        else:
            output = files[0].with_name(f"{Path(files[0].name.removesuffix('.gz')).stem}.{ENDING}")
    if is_stream(output):
        raise InputError("labels are saved as they are made, so they need a file; give -o FILE")
    check_output(output, picks=False)
    if not is_rewrite(output, dataset):
        protect_inputs(output, dataset)
    return Path(output)


def records_for(dataset: Dataset, output: Path) -> list[Record]:
    """The input's records, or the output's where it holds earlier work on them."""
    records = list(dataset)
    if not output.exists() or not os.path.getsize(output) or is_rewrite(output, dataset):
        return records
    earlier = list(read(output))
    if not earlier[0].extra(FIELD):
        raise InputError(f"{output} is there already, and `label` did not write it; give another -o")
    if list(map(_asked, earlier)) != list(map(_asked, records)):
        raise InputError(
            f"{output} holds labels for other questions or answers; go on with `tiebreak label {output}`, "
            "or give another -o"
        )
    return earlier


def _asked(record: Record) -> object:
    return record.prompt, [(c.lineage, c.text, c.tool_calls) for c in record.candidates]


class Store:
    """Writes the whole file each time, so that it is always complete. Only rows that changed are encoded again."""

    def __init__(self, path: Path, sampler: Sampler) -> None:
        self.path, self._sampler = path, sampler
        self._lines, self._version = [b""] * len(sampler.items), version(path)
        self.update()

    def update(self, changed: Iterable[int] | None = None) -> None:
        """With no places given, every row has changed."""
        for place in range(len(self._lines)) if changed is None else changed:
            draw = {"version": 1} | self._sampler.draws[place].model_dump(exclude_defaults=True)
            self._lines[place] = json_line(self._sampler.items[place].record.to_dict() | {FIELD: draw})

    def save(self) -> None:
        if version(self.path) not in (self._version, None):
            raise TiebreakError(f"{self.path} was changed by something else, so it was left alone; start again")
        write_lines(self._lines, self.path)
        self._version = version(self.path)
