"""The commands."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option, Typer, echo

import tiebreak
from tiebreak.cli import options as o
from tiebreak.cli.gates import gate

app = Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        echo(f"tiebreak {version('tiebreak')}")
        raise Exit


@app.callback()
def _(version: Annotated[bool, Option("--version", callback=_show_version, help="Show the version.")] = False) -> None:
    """Pick one whole answer from several models, and learn whether that beats the best of them.

    The usual order is generate, grade, evaluate, fit, then select or serve.
    """


@app.command(epilog=o.MODEL_HELP)
def evaluate(
    files: o.Files,
    method: Annotated[
        o.Method | None, Option(help=f"What to cross-validate; light unless told. {o.METHOD_HELP}")
    ] = None,
    selector: o.SavedSelector = None,
    judge: o.Judge = None,
    json: Annotated[bool, Option("--json", help="Print JSON instead of the table.")] = False,
    html: Annotated[Path | None, Option(metavar="FILE", help="Also write a self-contained report.")] = None,
    default: o.Default = None,
    lineages: o.Lineages = None,
    column: o.Columns = None,
    scores: o.Scores = None,
    loss: Annotated[str | None, Option(metavar="MODEL", help="Add the rival that takes the lowest loss.")] = None,
    router: Annotated[bool, Option("--router", help="Add the rival that reads only the prompt.")] = False,
    causality: Annotated[bool, Option("--causality", help="Add the control that shuffles prompts and drafts.")] = False,
    margin: o.Margin = None,
    template: o.Template = None,
    pass_agreed: o.PassAgreed = None,
    backbone: o.Backbone = None,
    tune: o.Tune = None,
    reads: o.Reads = None,
    epochs: o.Epochs = None,
    by_source: o.BySource = False,
    price: o.Prices = None,
    seed: o.Seed = 0,
    cache: o.Cache = None,
) -> None:
    """Is choosing worth it? Needs graded answers."""
    result = tiebreak.evaluate(
        o.dataset(files, column),
        method=method,
        selector=selector,
        judge=judge,
        default=default,
        lineages=o.names(lineages),
        scores=o.names(scores),
        margin=margin,
        template=o.template_text(template),
        pass_agreed=pass_agreed,
        backbone=backbone,
        tune=tune,
        reads=reads,
        epochs=epochs,
        by_source=by_source,
        prices=o.numbers(price, "--price"),
        loss=loss,
        router=router,
        causality=causality,
        seed=seed,
        cache=o.cache_folder(cache),
    )
    echo(result.model_dump_json(indent=1) if json else result)
    if html:
        tiebreak.write_report(result, html)


@app.command(epilog=o.MODEL_HELP)
def select(
    files: o.Files,
    output: o.Output = None,
    selector: o.SavedSelector = None,
    judge: o.Judge = None,
    default: o.Default = None,
    lineages: o.Lineages = None,
    column: o.Columns = None,
    margin: o.Margin = None,
    template: o.Template = None,
    pass_agreed: o.PassAgreed = None,
    cache: o.Cache = None,
    ray: o.Ray = None,
) -> None:
    """Pick one whole answer a question.

    With no selector and no judge, equivalent final answers vote. The output may be .jsonl, .csv, .tsv or .parquet.
    """
    run = tiebreak.select(
        o.dataset(files, column),
        selector,
        judge=judge,
        default=default,
        lineages=o.names(lineages),
        margin=margin,
        template=o.template_text(template),
        pass_agreed=pass_agreed,
        cache=o.cache_folder(cache),
        ray=ray,
    )
    echo(run.write(output), err=True)


@app.command(epilog=o.MODEL_HELP)
def fit(
    files: o.Files,
    output: Annotated[Path, Option("-o", "--output", metavar="DIR", help="The folder to save the selector in.")],
    method: Annotated[o.Method, Option(help=o.METHOD_HELP)] = "full",
    default: o.Default = None,
    lineages: o.Lineages = None,
    column: o.Columns = None,
    scores: o.Scores = None,
    backbone: o.Backbone = None,
    tune: o.Tune = None,
    reads: o.Reads = None,
    epochs: o.Epochs = None,
    by_source: o.BySource = False,
    price: o.Prices = None,
    pass_agreed: o.PassAgreed = None,
    seed: o.Seed = 0,
    cache: o.Cache = None,
) -> None:
    """Learn a selector from graded answers."""
    selector = tiebreak.fit(
        o.dataset(files, column),
        output,
        method=method,
        default=default,
        lineages=o.names(lineages),
        scores=o.names(scores),
        backbone=backbone,
        tune=tune,
        reads=reads,
        epochs=epochs,
        by_source=by_source,
        prices=o.numbers(price, "--price"),
        pass_agreed=pass_agreed,
        seed=seed,
        cache=o.cache_folder(cache),
    )
    echo("\n".join([*selector.fitted.summary, f"Saved. Next: tiebreak select FILE --selector {output}"]), err=True)


@app.command(epilog=o.MODEL_HELP)
def score(
    files: o.Files,
    judge: Annotated[str, Option(metavar="MODEL", help="A frozen model that judges each candidate.")],
    output: o.Output = None,
    name: Annotated[str, Option(help="The score's name, to keep several judges apart.")] = "judge",
    lineages: Annotated[str | None, Option(metavar="A,B", help="Score these lineages only.")] = None,
    column: o.Columns = None,
    template: o.Template = None,
    cache: o.Cache = None,
    ray: o.Ray = None,
) -> None:
    """Add scores.judge to every candidate."""
    data, text = o.dataset(files, column), o.template_text(template)
    run = tiebreak.score(
        data, judge, name=name, lineages=o.names(lineages), template=text, cache=o.cache_folder(cache), ray=ray
    )
    echo(run.write(output), err=True)


@app.command()
def grade(
    files: o.Files,
    output: o.Output = None,
    assessor: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="math, choice, text, exact, literal, code or module:function. Else the row's own.",
        ),
    ] = None,
    timeout: Annotated[float, Option(metavar="SECONDS", help="The time limit for one answer.")] = 10,
    lineages: Annotated[str | None, Option(metavar="A,B", help="Grade these lineages only.")] = None,
    column: o.Columns = None,
    ray: o.Ray = None,
) -> None:
    """Add `correct`, from gold answers or tests."""
    run = tiebreak.grade(
        o.dataset(files, column), assessor=assessor, timeout=timeout, lineages=o.names(lineages), ray=ray
    )
    echo(run.write(output), err=True)


@app.command(epilog=f"{o.MODEL_HELP} A lineage may also be python:module:function.")
def generate(
    files: o.Files,
    lineage: o.Models = None,
    output: o.Output = None,
    n: Annotated[int, Option("-n", "--samples", metavar="N", help="Candidates from each lineage.")] = 1,
    temperature: Annotated[float, Option(metavar="X", help="0 is greedy.")] = 0.0,
    top_p: Annotated[float, Option(metavar="X", help="The share of probability to sample from.")] = 1.0,
    max_tokens: Annotated[int, Option(metavar="N", help="The longest reply.")] = 1024,
    seed: o.Seed = 0,
    selector: o.SavedSelector = None,
    frugal: o.Frugal = False,
    column: o.Columns = None,
    ray: o.Ray = None,
) -> None:
    """Add candidates, all decoded alike.

    With a draft, each lineage revises it. After a kill, the same command resumes.
    """
    if frugal != bool(selector):
        raise tiebreak.InputError("--frugal and --selector go together here; give both or neither")
    decoding = tiebreak.Decoding(temperature, top_p, max_tokens, seed)
    run = tiebreak.generate(
        o.dataset(files, column), o.pairs(lineage, "--lineage"), n=n, decoding=decoding, follow=selector, ray=ray
    )
    echo(run.write(output), err=True)


@app.command(epilog=o.MODEL_HELP)
def serve(
    lineage: o.Models = None,
    selector: o.SavedSelector = None,
    judge: o.Judge = None,
    default: o.Default = None,
    frugal: o.Frugal = False,
    host: Annotated[str, Option(help="Anything but loopback needs a key in TIEBREAK_API_KEY.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="The port to listen on.")] = 8000,
    timeout: Annotated[float, Option(metavar="SECONDS", help="A slower lineage is left out.")] = 120,
    max_requests: Annotated[int, Option(metavar="N", min=1, help="Open requests; more get 429.")] = 256,
    max_bytes: Annotated[int, Option(metavar="N", min=1, help="A request's size; more gets 413.")] = 16 << 20,
    log: Annotated[Path | None, Option(metavar="FILE", help="Append traffic here, as records with their text.")] = None,
    margin: o.Margin = None,
    template: o.Template = None,
    cache: Annotated[str | None, Option(metavar="DIR", help="Keep model results here; else nowhere.")] = None,
) -> None:
    """Put the selector behind an OpenAI-compatible endpoint.

    Each lineage is an endpoint or a local model. With no lineage, only /v1/select is served.
    """
    tiebreak.serve(
        o.pairs(lineage, "--lineage"),
        selector,
        host=host,
        port=port,
        judge=judge,
        default=default,
        frugal=frugal,
        timeout=timeout,
        max_requests=max_requests,
        max_bytes=max_bytes,
        log=log,
        margin=margin,
        template=o.template_text(template),
        cache=o.cache_folder(cache) or False,
    )


app.add_typer(gate, name="gate")
