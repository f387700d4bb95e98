"""`label`: from answers with no gold to a verdict."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self, Unpack

from tiebreak.answers.question import Question
from tiebreak.errors import InputError, ModelError, TiebreakError
from tiebreak.evaluation.next_command import command
from tiebreak.labelling import view
from tiebreak.labelling.item import Item
from tiebreak.labelling.sampler import Sampler
from tiebreak.labelling.serving import PageServer
from tiebreak.labelling.session import Judge, Session
from tiebreak.labelling.store import Store, output_for, records_for
from tiebreak.models import ModelLike, open_model
from tiebreak.models.cache import Cache
from tiebreak.models.protocol import Failure
from tiebreak.options import CacheLike, Reading, checked
from tiebreak.parallel import batched
from tiebreak.progress import progress
from tiebreak.ranker.opening import SelectorLike, open_selector
from tiebreak.records.io.overwriting import claimed, protect_inputs
from tiebreak.records.io.reading import Data, Dataset, PathLike, as_dataset
from tiebreak.records.io.sources import Source
from tiebreak.records.record import Record
from tiebreak.selection.selector import Selector
from tiebreak.signals.computing import compute, first_column
from tiebreak.signals.registry import named_signals

MOST_FAILURES_IN_A_ROW = 5
JUDGED_AT_ONCE = 64


class Labelling:
    """A file that is open for labelling. Close it, or use it in a `with` block."""

    def __init__(self, session: Session, resources: ExitStack, notes: list[str]) -> None:
        self.notes = notes
        """How the input was read."""
        self._session, self._resources = session, resources

    @property
    def output(self) -> Path:
        return self._session.store.path

    def start(self, port: int = 0) -> str:
        """Serve the page in the background, on a free port unless told, and give its address."""
        server = self._resources.enter_context(PageServer(self._session, port))
        threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
        self._resources.callback(server.shutdown)
        return server.url

    def serve(self, port: int = 0) -> None:
        """Print the page's address, and serve it until Ctrl-C."""
        url = self.start(port)
        with suppress(KeyboardInterrupt):
            print(f"Label at {url}\nEach label is saved to {self.output}. Ctrl-C stops.", file=sys.stderr, flush=True)
            threading.Event().wait()

    def accept(self, count: int) -> None:
        """Take the judge's labels, unseen, until `count` questions have been drawn. One that it fails on is skipped."""
        session, failures = self._session, 0
        if session.judge is None:
            raise InputError("--accept takes a judge's labels; add --judge MODEL")
        wanted = min(count - session.sampler.done, session.sampler.remaining)
        with progress("Labelling", wanted) as advance, ExitStack() as ending:
            ending.callback(session.store.save)
            for done in range(wanted):
                shown = session.shown(ahead=min(JUDGED_AT_ONCE, wanted - done))
                assert shown is not None
                session.mark(shown.proposed, save=False)
                failures = failures + 1 if shown.proposed is None else 0
                if failures == min(MOST_FAILURES_IN_A_ROW, wanted):
                    for _ in range(failures):  # The judge is at fault, so they must not count as skipped.
                        session.undo()
                    raise ModelError(f"the judge failed on {failures} questions running: {shown.problem}")
                advance(1)

    def close(self) -> None:
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __str__(self) -> str:
        return view.summary(self._session)


def label(
    data: Data,
    output: PathLike | None = None,
    *,
    selector: SelectorLike | None = None,
    judge: ModelLike | None = None,
    template: str | None = None,
    cache: CacheLike = None,
    seed: int = 0,
    **options: Unpack[Reading],
) -> Labelling:
    """Open answers for labelling by hand, on a local page.

    Args:
        data: Files, a table or rows.
        output: The file that labels are saved to, and resumed from; `NAME.labelled.jsonl` beside the input unless told.
        selector: A fitted selector, whose gain is shown beside the vote's, and which steers the draw of questions.
        judge: A model that proposes the labels.
        template: The text of the judge's question.
        cache: The folder for model results; None for the usual one, and False for none.
        seed: Seeds the draw of questions and the order of answers.
        **options: What counts as a reply's answer.

    Returns:
        A labelling, to use in a `with` block. `serve()` shows the page until Ctrl-C, `start()` serves it in the
        background and gives its address, and `accept(n)` takes the judge's labels with no page.
    """
    dataset = as_dataset(data)
    path = output_for(dataset, output)
    protect_inputs(path, None if isinstance(selector, Selector) else selector)
    if template is not None and judge is None:
        raise InputError("--template belongs to a judge; add --judge MODEL")
    chooser = open_selector(selector, cache=cache, **checked(Reading, options))
    proposer = None if judge is None else _judge(judge, template, cache)
    with ExitStack() as resources:
        resources.enter_context(claimed(path))
        records = records_for(dataset, path)
        if any(c.quality is not None and c.correct is None for record in records for c in record.candidates):
            raise InputError("these answers have ratings, and `label` marks right or wrong; remove field quality")
        sampler = Sampler(list(_items(records, chooser, picks=selector is not None)), seed)
        if not sampler.remaining and not sampler.done:
            raise InputError("every question whose answers differ has its labels already; run `tiebreak evaluate`")
        store = Store(path, sampler)
        store.save()
        following = command("evaluate", Dataset([Source(str(path), None)]), {"selector": selector, **options})
        return Labelling(Session(sampler, store, following, proposer, seed), resources.pop_all(), list(dataset.notes))


def _items(records: list[Record], selector: Selector, *, picks: bool) -> Iterator[Item]:
    with progress("Reading answers", len(records)) as advance:
        for batch in batched(records, selector.batch_size):
            items = [Item(record, selector.question(record)) for record in batch]
            asked = [item for item in items if item.answers and picks]
            for item, decision in zip(asked, selector.decide([item.question for item in asked]), strict=True):
                item.pick = decision.index
            yield from items
            advance(len(items))


def _judge(judge: ModelLike, template: str | None, cache: CacheLike) -> Judge:
    model = open_model(judge)
    (signal,), store = named_signals({"judge": model} | ({"template": template} if template else {})), Cache(cache)

    def verdicts(questions: list[Question]) -> list[list[bool] | Failure]:
        try:
            blocks = compute(signal, questions, store)
        except TiebreakError as error:
            return [Failure("error", str(error))] * len(questions)
        return [x if isinstance(x, Failure) else [score > 0 for score in first_column(signal, x)] for x in blocks]

    return Judge(model.name, verdicts)
