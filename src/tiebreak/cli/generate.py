"""The `generate` command."""

from typing import Annotated

from typer import Option, echo

import tiebreak
from tiebreak.cli import arguments as a
from tiebreak.models.protocol import Thinking


def generate(
    files: a.Files,
    lineage: a.Models = None,
    output: a.Output = None,
    n: Annotated[int, Option("-n", "--samples", metavar="N", help="Candidates from each lineage.")] = 1,
    temperature: Annotated[float, Option(metavar="X", help="0 is greedy.")] = 0.0,
    top_p: Annotated[float, Option(metavar="X", help="The share of probability to sample from.")] = 1.0,
    max_tokens: Annotated[
        int | None, Option(metavar="N", help="The longest reply, thinking included. Else an endpoint has no limit.")
    ] = None,
    thinking: Annotated[
        Thinking,
        Option(help="Whether models think first; auto leaves it to each."),
    ] = "off",
    logprobs: Annotated[bool, Option("--logprobs", help="Keep each reply's token log-probabilities.")] = False,
    seed: a.Seed = 0,
    selector: a.SavedSelector = None,
    frugal: a.Frugal = False,
    column: a.Columns = None,
    ray: a.Ray = None,
) -> None:
    """Add candidates, all decoded alike.

    With a draft, each lineage revises it. After a kill, the same command resumes.
    """
    if frugal != bool(selector):
        raise tiebreak.InputError("--frugal and --selector go together here; give both or neither")
    decoding = tiebreak.Decoding(temperature, top_p, max_tokens, seed, thinking, logprobs)
    run = tiebreak.generate(
        a.dataset(files, column), a.pairs(lineage, "--lineage"), n=n, decoding=decoding, follow=selector, ray=ray
    )
    echo(run.write(output), err=True)
