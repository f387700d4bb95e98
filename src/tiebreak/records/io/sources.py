"""Which files are read, and what each one's answers are called."""

import os
from collections import Counter, defaultdict
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from tiebreak.errors import InputError
from tiebreak.records.io.cells import messages
from tiebreak.records.io.columns import Columns, names_a_model
from tiebreak.records.io.containers import SUFFIXES, read_rows, suffix_of
from tiebreak.records.io.fragment import Fragment, comparable, whole_prompt
from tiebreak.records.io.logs import FORMATS, lm_eval
from tiebreak.records.io.shapes import is_native, unwrapped

DEEPEST_FOLDER = 3
_EXPORTED = "it holds training data, as `export` writes it"


class Source(NamedTuple):
    path: str
    name: str | None
    """The lineage, if the user gave `NAME=FILE`."""
    folder: str | None = None
    """The folder that the user gave, if the file was found in one."""


def is_pick(data: dict[str, Any]) -> bool:
    return {"lineage", "text", "reason", "p_correct"} <= data.keys()


def find(argument: str, columns: Columns, notes: list[str]) -> list[Source]:
    name, sign, path = argument.partition("=")
    source = Source(path, name) if sign and name and not os.path.exists(argument) else Source(argument, None)
    if not os.path.isdir(source.path):
        return [source]
    return [Source(str(file), source.name, source.path) for file in _files(Path(source.path), columns, notes, 1)]


def _files(folder: Path, columns: Columns, notes: list[str], depth: int) -> list[Path]:
    """A folder's files, and those that lm-evaluation-harness put one level down. Failing any, its folders' files."""
    inside = [path for path in sorted(folder.iterdir()) if not path.name.startswith((".", "~$"))]
    reasons = {p: _not_input(p, columns) for p in inside if p.is_file() and suffix_of(p.name) in SUFFIXES}
    if all(reasons.values()):  # Training data is the input where there is no other.
        reasons = {path: None if reason == _EXPORTED else reason for path, reason in reasons.items()}
    notes += [f"Left out {path}: {reason}." for path, reason in reasons.items() if reason]
    files = [path for path, reason in reasons.items() if not reason]
    folders = [path for path in inside if path.is_dir() and depth < DEEPEST_FOLDER]
    if files:
        folders = [path for path in folders if any(lm_eval.SAMPLES.match(name) for name in os.listdir(path))]
    return files + [file for path in folders for file in _files(path, columns, notes, depth + 1)]


def _not_input(path: Path, columns: Columns) -> str | None:
    """A file that cannot be read is kept, so that reading it says why."""
    with suppress(InputError), closing(read_rows(str(path), columns)) as file:  # type: ignore[type-var]
        rows = [row.data for row in islice(unwrapped(file, columns), 2)]
        if rows and is_pick(rows[0]):
            return "it holds picks"
        if rows and messages(rows[0].get("prompt")) and messages(rows[0].get("completion", rows[0].get("chosen"))):
            return _EXPORTED
        if len(rows) == 1 and suffix_of(path.name) == ".json":
            is_input = is_native(rows[0]) or any(form.matches(rows[0]) for form in FORMATS)
            return None if is_input or columns.name_a_question(set(rows[0]) - {"task"}) else "it holds no questions"
    return None


def lineage_names(sources: list[Source]) -> list[str]:
    """The file's name, or as much of its path as tells it from the others."""
    paths = [Path(source.path.removesuffix(".gz")).absolute() for source in sources]
    stems = Counter(path.stem for path in paths)
    names = [path.stem if stems[path.stem] == 1 else path.parent.name for path in paths]
    counts = Counter(names)
    for place, (source, path) in enumerate(zip(sources, paths, strict=True)):
        if source.name or source.path == "-":
            names[place] = source.name or "stdin"
        elif counts[names[place]] > 1 or path.stem == "eval_results":  # such as MODEL/TASK.jsonl or TASK/MODEL.jsonl
            models = [name for name in (path.stem, path.parent.name) if names_a_model(name)]
            names[place] = models[0] if len(models) == 1 else source.path
    return names


def earlier_outputs(inputs: list[list[Fragment]], records: dict[str, list[Fragment]]) -> list[str]:
    """The files of records, found in a folder, that only repeat the answers of other files."""

    def questions(fragment: Fragment) -> set[str]:
        prompt = fragment.question.get("prompt")
        found = (fragment.question.get("id"), prompt, whole_prompt(prompt, fragment.parts))
        return {comparable(value) for value in found if value is not None}

    # A table or log may have been changed since, so there its lineage is enough.
    seen: set[tuple[Any, ...]] = {
        (q, c["lineage"]) for file in inputs for f in file for q in questions(f) for c in f.candidates
    }
    outputs = []
    for path in sorted(records, key=os.path.getsize):  # Every command adds to what it reads.
        repeated, own = defaultdict(list), set()
        for fragment in records[path]:
            asked = questions(fragment)
            for candidate in fragment.candidates:
                keys = {(question, candidate.get("lineage"), candidate["text"]) for question in asked}
                repeated[candidate.get("lineage")].append(any(key in seen or key[:2] in seen for key in keys))
                own |= keys
        copies = [lineage for lineage, found in repeated.items() if all(found)]
        if copies and len(copies) < len(repeated):
            raise InputError(
                f"{path}: repeats the answers of {copies[0] or 'a lineage'} from another file in its folder, and adds "
                "others; give it alone, or give the other files by name"
            )
        outputs += [path] if copies else []
        seen |= own
    return outputs
