"""`generate`: whole candidates from each frozen lineage, all decoded alike."""

from collections import Counter
from collections.abc import Mapping
from concurrent.futures import FIRST_EXCEPTION, Future, wait
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from tiebreak.errors import InputError
from tiebreak.jobs.run import Run, Summary, Task
from tiebreak.models import ModelLike, open_model
from tiebreak.models.protocol import Chat, Completion, Decoding, Failure, Fields, Model, has_media, with_system_role
from tiebreak.ranker.opening import SelectorLike, open_selector
from tiebreak.records.digest import digest
from tiebreak.records.io.reading import Data, as_dataset
from tiebreak.records.record import MOST_CANDIDATES, Candidate, Record, prompt_messages
from tiebreak.selection.selector import Selector

if TYPE_CHECKING:
    from tiebreak.models.remote.base import Remote

REVISE = "That was a draft, and it may have mistakes. Check it, then write your complete, corrected answer."
_INTERRUPTED = Failure("error", "the run was interrupted")


def generate(
    prompts: Data,
    lineages: Mapping[str, ModelLike],
    *,
    n: int = 1,
    decoding: Decoding | None = None,
    follow: SelectorLike | None = None,
    ray: str | None = None,
) -> Run[Record]:
    """Ask models for answers, bringing each question up to `n` candidates from each lineage.

    Args:
        prompts: Files, a table or rows. Candidates that they already have are kept.
        lineages: Each lineage's name, and its model.
        n: Samples from each lineage. More than one needs a temperature above 0.
        decoding: The sampling settings for every lineage; greedy unless told.
        follow: A fitted selector, whose order and stopping rule decide which lineages each question needs.
        ray: The address of a Ray cluster to run on; "local" starts one here.

    Returns:
        A run of records.
    """
    decoding = decoding or Decoding()
    if not lineages:
        raise InputError("no lineages; give at least one, as --lineage NAME=MODEL")
    if not 1 <= n * len(lineages) <= MOST_CANDIDATES:
        raise InputError(f"-n must give between 1 and {MOST_CANDIDATES} candidates a question")
    if n > 1 and decoding.temperature == 0:
        raise InputError("-n above 1 at temperature 0 would give copies of one answer; set --temperature")
    selector = None
    if follow is not None:
        selector = open_selector(follow)
        selector.plan_for(lineages)
    task = Generate(lineages, n, decoding, selector)
    task.inputs = [follow] if isinstance(follow, str | Path) else []
    return Run(task, as_dataset(prompts), ray)


def chat_for(record: Record) -> Chat:
    chat = prompt_messages(record.prompt)
    revision: Chat = [{"role": "assistant", "content": record.draft}, {"role": "user", "content": REVISE}]
    return [*chat, *revision] if record.draft else chat


def identity(model: Model) -> dict[str, Any]:
    """A lineage's entry in a row's `generation`."""
    return {"model": model.name, "fingerprint": model.fingerprint}


def candidate_of(lineage: str, reply: Completion) -> Candidate:
    known = {name: value for name, value in vars(reply).items() if name not in ("sent", "left_out")}
    return Candidate(lineage=lineage, **{name: value for name, value in known.items() if value is not None})


@dataclass
class _Requests:
    """What one lineage is asked under one decoding, and its replies so far."""

    lineage: str
    model: Model
    decoding: Decoding
    rows: list[Record] = field(default_factory=list)
    chats: list[Chat] = field(default_factory=list)
    seeds: list[int] = field(default_factory=list)
    fields: list[Fields] = field(default_factory=list)
    replies: dict[int, Completion | Failure] = field(default_factory=dict)

    def add(self, row: Record, sample: int) -> None:
        chat, offered = chat_for(row), _fields(row)
        self.rows.append(row)
        self.chats.append(with_system_role(chat))
        self.seeds.append(int(digest(self.decoding.seed, self.lineage, chat, sample)[:7], 16))
        self.fields.append({name: offered[name] for name in sorted(self.model.takes(offered))})

    def start_remote(self) -> Future[None]:
        model = cast("Remote", self.model)
        return model.start_generating(self.chats, self.decoding, self.seeds, self.fields, self.replies)

    def run_here(self) -> None:
        """A function is called for one row at a time, so that an interruption loses only that one."""
        size = len(self.rows) if self.model.is_local else 1
        for start in range(0, len(self.rows), size):
            part = slice(start, start + size)
            replies = self.model.generate(self.chats[part], self.decoding, self.seeds[part], self.fields[part])
            self.replies.update(enumerate(replies, start))

    def record(self) -> None:
        for place, row in enumerate(self.rows):
            reply = self.replies.get(place)
            if not isinstance(reply, Completion):
                row.generation_errors.append({"lineage": self.lineage, **asdict(reply or _INTERRUPTED)})
                continue
            about = row.extra("generation")["lineages"][self.lineage]
            if reply.sent:
                about["sent"] = reply.sent
            if left_out := {*reply.left_out, *(_fields(row).keys() - self.fields[place].keys())}:
                about["left_out"] = sorted(left_out.union(about.get("left_out", ())))
            row.candidates.append(candidate_of(self.lineage, reply))


def _fields(row: Record) -> Fields:
    return {name: value for name in ("tools", "response_format") if (value := getattr(row, name))}


class Generate(Task[Record]):
    verb, result = "Generating", Record
    needs_candidates, worth_resuming = False, True

    def __init__(
        self, lineages: Mapping[str, ModelLike], n: int, decoding: Decoding, selector: Selector | None
    ) -> None:
        self.models = {name: open_model(model) for name, model in lineages.items()}
        self.n, self.decoding, self.selector = n, decoding, selector
        self.uses_local_model = any(model.is_local for model in self.models.values())
        self._remote = {name: cast("Remote", model) for name, model in self.models.items() if model.is_remote}
        # A batch ends with its slowest request, so it is several times what runs at once.
        self.batch_size = max(1, 8 * max([8, *(model.spec.concurrency for model in self._remote.values())]) // n)
        self._rows: list[Record] | None = None

    def settings(self) -> dict[str, Any]:
        fingerprints = {f"lineage {name}": model.fingerprint for name, model in self.models.items()}
        return {
            **{name: value for name, value in asdict(self.decoding).items() if value not in ("off", None)},
            "logprobs": self.decoding.logprobs or None,
            "n": self.n,
            "selector": self.selector and self.selector.fingerprint,
            **fingerprints,
        }

    def __call__(self, records: list[Record]) -> list[Record]:
        self._rows = None
        self._rows = rows = [self._continued(record) for record in records]
        if self.selector is None:
            self._ask(rows, dict.fromkeys(self.models, self.n))
        else:
            asked, going = Counter[str](), rows
            for name in self.selector.plan_for(self.models):
                asked[name] += 1
                self._ask(going, {name: asked[name]})
                enough = self.selector.has_enough([self.selector.question(row) for row in going])
                going = [row for row, stop in zip(going, enough, strict=True) if not stop]
        for row in rows:
            if not row.generation_errors:
                row.model_fields_set.discard("generation_errors")
        return rows

    def interrupted(self) -> list[Record] | None:
        """Every row is marked as unfinished. Going on from it asks only for what it lacks."""
        for row in self._rows or ():
            row.generation_errors.append({"lineage": next(iter(self.models)), **asdict(_INTERRUPTED)})
        return self._rows

    def _continued(self, record: Record) -> Record:
        """A copy to add to. Answers that it already has must have been made the same way."""
        earlier = record.extra("generation") or {"lineages": {}}
        if not isinstance(earlier, dict) or not isinstance(earlier.get("lineages"), dict):
            raise InputError(f"id {record.id!r}: field generation is where the settings are recorded; rename yours")
        self._note_answers(record)
        lineages = {name: dict(known) for name, known in earlier["lineages"].items() if name in record.lineages()}
        decoding, changed = self.decoding, []
        if lineages and "decoding" in earlier:
            before = Decoding.recorded(earlier["decoding"])
            decoding = replace(decoding, max_tokens=decoding.max_tokens or before.max_tokens)
            if replace(before, logprobs=decoding.logprobs) != decoding:
                changed.append(f"decoding, which was {earlier['decoding']}")
        for name, model in self.models.items():
            if lineages.setdefault(name, identity(model)).get("fingerprint") != model.fingerprint:
                changed.append(f"the weights or options of {name}")
        if changed:
            raise InputError(
                f"id {record.id!r} was generated with other settings ({changed[0]}); use the same, or bare prompts"
            )
        errors = [error for error in record.generation_errors if error.get("lineage") not in self.models]
        generation = {"decoding": asdict(decoding), "lineages": earlier["lineages"] | lineages}
        return record.model_copy(
            update={"candidates": list(record.candidates), "generation_errors": errors, "generation": generation}
        )

    def _note_answers(self, record: Record) -> None:
        """A rerun begins with the rows that failed, which says nothing against a lineage that answered the others."""
        for name in self._remote.keys() & record.lineages():
            self._remote[name].has_answered = True

    def _ask(self, rows: list[Record], wanted: dict[str, int]) -> None:
        groups: dict[tuple[str, int | None], _Requests] = {}
        for name, count in wanted.items():
            model = self.models[name]
            for row in rows:
                limit = row.extra("generation")["decoding"]["max_tokens"]
                for sample in range(row.lineages().count(name), count):
                    if has_media(chat_for(row)) and not model.takes(["media"]):
                        cause = f"{model.name} cannot take the prompt's images or files; serve it as an endpoint"
                        row.generation_errors.append({"lineage": name, **asdict(Failure("error", cause))})
                    else:
                        new = _Requests(name, model, replace(self.decoding, max_tokens=limit))
                        groups.setdefault((name, limit), new).add(row, sample)
        started: list[Future[None]] = []
        try:
            started += (group.start_remote() for group in groups.values() if group.model.is_remote)
            for group in groups.values():
                if not group.model.is_remote:
                    group.run_here()
            for future in wait(started, return_when=FIRST_EXCEPTION).done:
                future.result()
        finally:
            for future in started:
                future.cancel()
            for group in groups.values():
                group.record()

    def unfinished(self, result: Record, record: Record) -> Record | None:
        self._note_answers(result)
        return result if result.generation_errors else None

    def tally(self, result: Record, summary: Summary) -> None:
        for candidate in result.candidates:
            if candidate.lineage in self.models:
                summary.attempt()
                summary.counts.update(["answers", *(["cut off"] if candidate.finish_reason == "length" else [])])
        for error in result.generation_errors:
            if error.get("lineage") in self.models:
                summary.attempt(error.get("detail", "no detail"))
                summary.counts[error.get("reason", "error")] += 1
        for name, about in result.extra("generation")["lineages"].items():
            if name in self.models and about.get("left_out"):
                summary.remarks[f"{name} did not honour the request's {', '.join(about['left_out'])}"] += 1
