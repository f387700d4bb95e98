"""Arguments that several commands share, and the library's options as flags."""

from collections.abc import Callable
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from tiebreak.errors import InputError
from tiebreak.options import Choosing, FileText, Flag, Form, flags

if TYPE_CHECKING:
    from tiebreak.records.io.reading import Dataset

MODEL_HELP = (
    "A MODEL is a provider's model, as in anthropic/NAME; an endpoint, URL[,model=NAME][,key_env=VAR][,thinking=on]"
    "[,set.FIELD=JSON][,omit=FIELD][,timeout=S]; a hub name or folder, NAME[@REVISION][,adapter=PATH]; or "
    "python:module:function."
)

Files = Annotated[
    list[str],
    Argument(
        metavar="FILE...",
        help="Records, tables (JSON, CSV, Excel, Parquet, gzip) or evaluation logs. Give a folder, one file a model, "
        "NAME=FILE to name its lineage, or - for standard input.",
    ),
]
Columns = Annotated[
    list[str] | None,
    Option("--column", metavar="FIELD=NAME", help="The column that holds a field, as in prompt=Frage. Repeatable."),
]
Output = Annotated[Path | None, Option("-o", "--output", metavar="FILE", help="Where to write; else standard output.")]
Default = Annotated[str | None, Option(metavar="LINEAGE", help=flags(Choosing)["default"].help)]
Lineages = Annotated[str | None, Option(metavar="A,B", help="Choose among these lineages only.")]
Cache = Annotated[str | None, Option(metavar="DIR", help=flags(Choosing)["cache"].help)]
Ray = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Ray cluster; 'local' starts one here.")]
SavedSelector = Annotated[Path | None, Option("--selector", metavar="DIR", help="A selector that `fit` saved.")]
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
    from tiebreak.records.io.reading import read

    return read(*files, columns=pairs(columns, "--column"))


def cache_folder(value: str | None) -> str | bool | None:
    return False if value == "off" else value


def _file_text(path: Path) -> str:
    from tiebreak.signals.judge import read_template

    text = FileText(read_template(path))
    text.path = str(path)
    return text


_FORMS: dict[Form, tuple[Any, Callable[[Any], Any]]] = {
    "text": (str, str),
    "number": (float, float),
    "count": (int, int),
    "switch": (bool, bool),
    "either": (bool, bool),
    "names": (str, names),
    "repeated": (list[str], list),
    "prices": (list[str], lambda values: numbers(values, "--price")),
    "pairs": (list[str], lambda values: pairs(values, "--rename")),
    "file": (Path, _file_text),
    "cache": (str, cache_folder),
}
"""What Typer reads for each form of option, and how that becomes the library's value."""


def taking(group: type) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Gives a command a group of the shared options in place of its `**options`, which gets those that were given."""
    shared = flags(group)

    def parameter(name: str, flag: Flag) -> Parameter:
        word = (flag.name or name).replace("_", "-")
        spelling = f"--{word}/--no-{word}" if flag.form == "either" else f"--{word}"
        kind = (flag.choices or _FORMS[flag.form][0]) | None
        option = Option(spelling, metavar=flag.metavar, help=flag.help)
        return Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind, option])

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        def run(**given: Any) -> None:
            typed = {name: value for name in shared if (value := given.pop(name)) is not None}
            if files := [value for name, value in typed.items() if shared[name].form == "file"]:
                from tiebreak.records.io.overwriting import protect_inputs

                protect_inputs(given.get("output") or given.get("html"), *files)
            command(**given, **{name: _FORMS[shared[name].form][1](value) for name, value in typed.items()})

        *own, _ = signature(command).parameters.values()
        parameters = [*own, *(parameter(name, flag) for name, flag in shared.items())]
        run.__name__, run.__doc__ = command.__name__, command.__doc__
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        run.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
        return run

    return decorate
