"""Reads each of several files as what it is, and says how."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from tiebreak.errors import InputError
from tiebreak.records.io.columns import Columns
from tiebreak.records.io.fragment import Fragment
from tiebreak.records.io.logs import FORMATS, Format, evalplus
from tiebreak.records.io.logs.grades import settle_grades, tell_runs_apart
from tiebreak.records.io.native import NativeReader
from tiebreak.records.io.rows import Row
from tiebreak.records.io.shapes import flattened, is_native
from tiebreak.records.io.sources import Source, earlier_outputs, lineage_names
from tiebreak.records.io.tables import decide
from tiebreak.records.io.tables.evidence import Table
from tiebreak.records.io.tables.reader import TableReader

MOST_NAMED = 4


class Opened(NamedTuple):
    source: Source
    label: str
    first: Row
    rows: Iterator[Row]


class Gathered(NamedTuple):
    fragments: list[list[Fragment]]
    """Those of each file or sheet, in the order given."""
    earlier_outputs: list[str]


def describe_renaming(reader: NativeReader) -> str:
    return ", ".join(f"{name} as {role}" for name, role in reader.renamed.items())


def gather(files: list[Opened], columns: Columns, notes: list[str], *, need_candidates: bool) -> Gathered:
    files = _last_stages(files, notes)
    names = dict(zip((file.label for file in files), lineage_names([file.source for file in files]), strict=True))
    readings: dict[str, list[str]] = defaultdict(list)
    parts: dict[str, list[Fragment]] = {}
    tables, logs, natives = [], [], []
    for file in files:
        if is_native(file.first.data):
            reader, rows = NativeReader(columns), list(file.rows)
            records = (record.to_dict() for record in reader.records(rows, need_candidates=False))
            parts[file.label] = [
                Fragment(row.where, r, r.pop("candidates", [])) for row, r in zip(rows, records, strict=True)
            ]
            readings[describe_renaming(reader)].append(file.label)
            natives.append(file)
        elif form := _format(file):
            parts[file.label], reading = _log(file, form)
            readings[reading].append(file.label)
            logs += _named(parts[file.label], file, names[file.label])
        else:
            for sheet, sheet_rows in groupby(file.rows, lambda row: row.sheet):
                label = f"{file.label} sheet {sheet}" if sheet else file.label
                rows, has_samples = flattened(list(sheet_rows))
                lineage = file.source.name or sheet or names[file.label]
                tables.append(Table(label, rows, lineage, bool(file.source.name), columns, has_samples))
                parts[label] = []
    settle_grades(logs)
    tell_runs_apart(logs)
    has_answers = any(fragment.candidates for fragment in logs) or any(not file.source.folder for file in natives)
    for layout in decide(tables, may_be_bare=need_candidates and not has_answers):
        parts[layout.table.label] = list(TableReader(layout).fragments())
        readings[str(layout)].append(layout.table.label)
    found = {file.label: parts[file.label] for file in natives if file.source.folder}
    others = [part for label, part in parts.items() if label not in {file.label for file in natives}]
    outputs = earlier_outputs(others, found) if found else []
    for path in outputs:
        notes.append(f"Left out {path}: it repeats the answers of the files beside it. To read it, give it alone.")
        del parts[path]
    for file in natives:
        _named(parts.get(file.label, []), file, names[file.label])
    for reading, labels in readings.items():
        more = f" and {len(labels) - MOST_NAMED:,} more" if len(labels) > MOST_NAMED else ""
        notes += [f"Read {', '.join(labels[:MOST_NAMED])}{more}: {reading}."] if reading else []
    return Gathered(list(parts.values()), outputs)


def _format(file: Opened) -> Format | None:
    return next((form for form in FORMATS if form.matches(file.first.data)), None)


def _last_stages(files: list[Opened], notes: list[str]) -> list[Opened]:
    """EvalPlus writes one run's answers up to three times: raw, sanitised and graded."""
    runs = defaultdict(list)
    for file in files:
        if (form := _format(file)) and form.name.startswith("EvalPlus"):
            run, progress = evalplus.stage(file.label)
            runs[run, file.source.name].append((progress, file.label))
    earlier = {label: max(run)[1] for run in runs.values() for progress, label in run if progress < max(run)[0]}
    notes += [f"Left out {label}: {later} has its answers." for label, later in earlier.items()]
    return [file for file in files if file.label not in earlier]


def _log(file: Opened, form: Format) -> tuple[list[Fragment], str]:
    remarks = [form.name]
    try:
        fragments = list(form.read(file.rows, Path(file.source.path), remarks))
    except InputError:
        raise
    except (LookupError, TypeError, AttributeError, ValueError, OverflowError) as error:
        raise InputError(f"{file.label}: looks like {form.name}, but a field is missing or odd ({error!r})") from None
    return fragments, ", ".join(remarks) if fragments or remarks[1:] else ""


def _named(fragments: list[Fragment], file: Opened, name: str) -> list[Fragment]:
    """Gives every answer and every failure a lineage."""
    given = file.source.name
    lineages = {str(c["lineage"]) for fragment in fragments for c in fragment.candidates if c.get("lineage")}
    if given and len(lineages) > 1:
        raise InputError(f"{file.label} holds {len(lineages)} lineages, so it cannot be named {given}; drop the name")
    for fragment in fragments:
        fragment.question = {key: value for key, value in fragment.question.items() if value is not None}
        for place, candidate in enumerate(fragment.candidates):
            known = {key: value for key, value in candidate.items() if value is not None or key == "text"}
            fragment.candidates[place] = known | {"lineage": str(given or candidate.get("lineage") or name)}
        for failure in fragment.question.get("generation_errors", ()):
            failure["lineage"] = str(given or failure.get("lineage") or (min(lineages) if len(lineages) == 1 else name))
    return fragments
