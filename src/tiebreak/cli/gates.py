"""The `gate` commands."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option, Typer, echo

import tiebreak
from tiebreak.cli import arguments as a

gate = Typer(no_args_is_help=True, help="Run a protocol that was fixed in advance.")
Protocol = Annotated[Path, Argument(metavar="PROTOCOL", help="The protocol's TOML file.")]


@gate.command()
def template(
    name: Annotated[Literal["cvg1", "wtv1", "ship"], Argument(help="ship is a short one to start from.")],
) -> None:
    """Print a protocol to edit."""
    echo(tiebreak.gate.template(name), nl=False)


@gate.command()
def seal(
    files: a.Files,
    output: Annotated[Path, Option("-o", "--output", metavar="DIR", help="The folder for the parts.")],
    part: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=SHARE",
            help="Split by source and prompt, as in train=0.5. All but train are sealed. Repeatable.",
        ),
    ] = None,
    name: Annotated[str, Option(help="The sealed part's name, when there is no --part.")] = "board",
    default: a.Default = None,
    column: a.Columns = None,
    seed: a.Seed = 0,
) -> None:
    """Part graded rows from their labels, and set aside a training corpus."""
    parts = a.numbers(part, "--part") or {name: 1.0}
    echo(tiebreak.gate.seal(a.dataset(files, column), output, parts=parts, default=default, seed=seed), err=True)


@gate.command()
def freeze(protocol: Protocol, cache: a.Cache = None) -> None:
    """Record hashes of the protocol, data, models and selector."""
    echo(tiebreak.gate.freeze(protocol, cache=a.cache_folder(cache)))


@gate.command()
def run(protocol: Protocol, cache: a.Cache = None) -> None:
    """Run the next open stage, once. Exits 1 if it misses."""
    result = tiebreak.gate.run(protocol, cache=a.cache_folder(cache))
    echo(result)
    raise Exit(0 if result.passed else 1)


@gate.command()
def status(protocol: Protocol) -> None:
    """Show the stages, and verify the ledger."""
    echo(tiebreak.gate.status(protocol))
