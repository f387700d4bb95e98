"""The list of commands."""

from typing import Annotated

from typer import Exit, Option, Typer, echo

from tiebreak.cli.arguments import MODEL_HELP
from tiebreak.cli.evaluate import evaluate
from tiebreak.cli.export import export
from tiebreak.cli.fit import fit
from tiebreak.cli.gates import gate
from tiebreak.cli.generate import generate
from tiebreak.cli.grade import grade
from tiebreak.cli.label import label
from tiebreak.cli.select import score, select
from tiebreak.cli.serve import serve

app = Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        echo(f"tiebreak {version('tiebreak')}")
        raise Exit


@app.callback()
def _(version: Annotated[bool, Option("--version", callback=_show_version, help="Show the version.")] = False) -> None:
    """Pick one whole answer from several models, and learn whether that beats the best of them.

    The usual order is generate, grade (or label), evaluate, fit, then select or serve.
    """


for command in (evaluate, select, fit, score, grade, label, generate, export, serve):
    app.command(epilog=MODEL_HELP)(command)
app.add_typer(gate, name="gate")
