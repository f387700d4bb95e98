"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from tiebreak.errors import InputError

if TYPE_CHECKING:
    from tiebreak.records.reading import Dataset

MODEL_HELP = (
    "A MODEL is a hub name or folder, NAME[@REVISION][,adapter=PATH][,nf4][,precision=float32][,context=N][,device=D], "
    "or an endpoint, URL[,model=NAME][,key_env=VAR][,api=ollama][,concurrency=N][,timeout=S]."
)

Files = Annotated[
    list[str],
    Argument(
        metavar="FILE...",
        help="Records, tables (JSON, CSV, TSV, Parquet, gzip) or evaluation logs. Give a folder, one file a model, "
        "NAME=FILE to name its lineage, or - for standard input.",
    ),
]
Columns = Annotated[
    list[str] | None,
    Option("--column", metavar="FIELD=NAME", help="The column that holds a field, as in prompt=Frage. Repeatable."),
]
Output = Annotated[Path | None, Option("-o", "--output", metavar="FILE", help="Where to write; else standard output.")]
Default = Annotated[
    str | None,
    Option(metavar="LINEAGE", help="Kept when evidence is thin. Else the strongest in training, or the row's first."),
]
Lineages = Annotated[str | None, Option(metavar="A,B", help="Choose among these lineages only.")]
Cache = Annotated[
    str | None, Option(metavar="DIR", help="Where model results are kept; 'off' for nowhere. Else ~/.cache/tiebreak.")
]
Ray = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Ray cluster; 'local' starts one here.")]
SavedSelector = Annotated[Path | None, Option("--selector", metavar="DIR", help="A selector that `fit` saved.")]
Judge = Annotated[str | None, Option(metavar="MODEL", help="A frozen model that judges each candidate.")]
Margin = Annotated[
    float | None, Option(metavar="X", help="The judge's lead needed to leave the default; 1 unless told, 0 for none.")
]
Template = Annotated[
    Path | None,
    Option(
        metavar="FILE", help="The judge's question, with {prompt}, {candidate}, {right}, {wrong} and maybe {draft}."
    ),
]
PassAgreed = Annotated[
    bool | None,
    Option(
        "--pass-agreed/--no-pass-agreed", help="Whether rows with one final answer skip scoring. They do by default."
    ),
]
Method = Literal["full", "light", "critic", "router"]
METHOD_HELP = (
    "light: lineage, agreement, surface and scores, in seconds. full: those and a small model's reading. "
    "critic: the prompt and one answer alone. router: the prompt alone."
)
Scores = Annotated[
    str | None, Option(metavar="A,B", help="Use only these score columns, even if one looks like a leak.")
]
Backbone = Annotated[str | None, Option(metavar="MODEL", help="The encoder or causal model that reads the answers.")]
Tune = Annotated[
    Literal["frozen", "lora", "whole"] | None, Option(help="How the backbone is trained; frozen unless told.")
]
Reads = Annotated[
    Literal["whole", "ending"] | None, Option(help="How much of each answer the full method's probe reads.")
]
Epochs = Annotated[float | None, Option(metavar="X", help="Passes over the questions when tuning; 2 unless told.")]
BySource = Annotated[bool, Option("--by-source", help="Keep each source on one side of every split.")]
Prices = Annotated[
    list[str] | None, Option("--price", metavar="LINEAGE=X", help="The cost of one call; 1 unless told. Repeatable.")
]
Seed = Annotated[int, Option(metavar="N", min=0, help="Seeds every random choice.")]
Models = Annotated[
    list[str] | None, Option("--lineage", metavar="NAME=MODEL", help="A lineage and its model. Repeatable.")
]
Frugal = Annotated[bool, Option("--frugal", help="Ask lineages in the selector's order, and stop when it has enough.")]


def pairs(values: list[str] | None, option: str) -> dict[str, str]:
    result: dict[str, str] = {}
    for value in values or ():
        name, sign, rest = value.partition("=")
        if not (name and sign and rest) or "://" in name or name in result:
            raise InputError(f"{option} takes NAME=VALUE, with each name once")
        result[name] = rest
    return result


def numbers(values: list[str] | None, option: str) -> dict[str, float]:
    texts = pairs(values, option)
    try:
        return {name: float(text) for name, text in texts.items()}
    except ValueError:
        raise InputError(f"{option} takes NAME=NUMBER") from None


def names(value: str | None) -> list[str] | None:
    return None if value is None else [name.strip() for name in value.split(",") if name.strip()]


def dataset(files: list[str], columns: list[str] | None) -> "Dataset":
    from tiebreak.records.reading import read

    return read(*files, columns=pairs(columns, "--column"))


def cache_folder(value: str | None) -> str | bool | None:
    return False if value == "off" else value


def template_text(path: Path | None) -> str | None:
    if path is None:
        return None
    from tiebreak.selection.judge import read_template

    return read_template(path)
