"""The command that acts on a verdict, with every option that was evaluated."""

import os
import shlex
from collections.abc import Mapping
from typing import Any

from tiebreak.evaluation.results import Evaluation
from tiebreak.options import Choosing, Evaluating, FileText, Fitting, Flag, Reading, among, flags
from tiebreak.records.io.reading import Dataset

FLAGS = flags(Evaluating) | {
    "selector": Flag("DIR", ""),
    "lineages": Flag("A,B", "", "names"),
    "loss": Flag("MODEL", ""),
    "router": Flag(None, "", "switch"),
    "causality": Flag(None, "", "switch"),
}


def next_command(result: Evaluation, dataset: Dataset, options: Mapping[str, Any]) -> str:
    """`options` are all that `evaluate` was given."""
    lineages, default = {"lineages": options.get("lineages")}, {"default": options.get("default", result.default)}
    picks = ("-o", "picks.jsonl")
    if result.verdict == "unsure":
        if result.covered > result.questions:
            return command("label", dataset, among(Reading, options))
        return command("evaluate", dataset, options, "MORE_GRADED_ROWS")
    if result.verdict == "lineage":
        return command("select", dataset, {"lineages": [result.best_lineage], **among(Reading, options)}, *picks)
    if result.verdict == "vote":
        default = {"default": options.get("default", result.best_lineage)}
        return command("select", dataset, lineages | among(Reading, options) | default, *picks)
    if result.tested.folds:
        method = {"method": result.tested.name}
        return command("fit", dataset, lineages | method | among(Fitting, options), "-o", "selector")
    chooser = {"selector": options["selector"]} if "selector" in options else default
    return command("select", dataset, lineages | chooser | among(Choosing, options), *picks)


def command(verb: str, dataset: Dataset, options: Mapping[str, Any], *rest: str) -> str:
    given = dict.fromkeys((source.name, source.folder or source.path) for source in dataset.sources)
    files = [f"{name}={path}" if name else path for name, path in given] or ["FILE"]
    columns = [word for role, name in (dataset.columns or {}).items() for word in ("--column", f"{role}={name}")]
    words = [word for name, value in options.items() if value is not None for word in _words(name, value)]
    return shlex.join(["tiebreak", verb, *files, *columns, *words, *rest])


def _words(name: str, value: Any) -> list[str]:
    flag = FLAGS[name]
    option = f"--{(flag.name or name).replace('_', '-')}"
    if flag.form in ("switch", "either"):
        return [option] if value else [option.replace("--", "--no-")] if flag.form == "either" else []
    return [
        word
        for text in _texts(flag, value)
        for word in ([f"{option}={text}"] if text.startswith("-") else [option, text])
    ]


def _texts(flag: Flag, value: Any) -> list[str]:
    """One for each time that the option is given."""
    match flag.form:
        case "names" if not isinstance(value, str):
            return [",".join(value)]
        case "prices":
            return [f"{lineage}={price:.12g}" for lineage, price in value.items()]
        case "pairs":
            return [f"{new}={old}" for new, old in value.items()]
        case "file":
            return [value.path if isinstance(value, FileText) else str(flag.metavar)]
        case "cache" if isinstance(value, bool):
            return [] if value else ["off"]
        case "repeated" if isinstance(value, list | tuple):
            return [_text(flag, item) for item in value]
        case _:
            return [_text(flag, value)]


def _text(flag: Flag, value: Any) -> str:
    """An object that the command line has no name for becomes a placeholder."""
    if isinstance(value, str | int | float | os.PathLike):
        return str(value)
    name = getattr(value, "__qualname__", "")
    is_importable = name.isidentifier() and value.__module__ != "__main__" and "MODULE" in (flag.metavar or "")
    return f"{value.__module__}:{name}" if is_importable else str(flag.metavar)
