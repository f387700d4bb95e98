"""`generate`: whole candidates from each frozen lineage, all decoded alike."""

from collections import Counter
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from typing import Any

from tiebreak.answers.question import Question
from tiebreak.errors import InputError
from tiebreak.jobs.run import Run, Summary, Task
from tiebreak.models import ModelLike, open_model
from tiebreak.models.protocol import Chat, Completion, Decoding, Failure
from tiebreak.ranker.opening import SelectorLike, open_selector
from tiebreak.records.digest import digest
from tiebreak.records.io.reading import Data, as_dataset
from tiebreak.records.record import MOST_CANDIDATES, Candidate, Record, prompt_messages
from tiebreak.selection.selector import Selector

REVISE = "That was a draft, and it may have mistakes. Check it, then write your complete, corrected answer."


def generate(
    prompts: Data,
    lineages: Mapping[str, ModelLike],
    *,
    n: int = 1,
    decoding: Decoding | None = None,
    follow: SelectorLike | None = None,
    ray: str | None = None,
) -> Run[Record]:
    """Bring each record up to `n` candidates from each lineage.

    With `follow`, a fitted selector's order and stopping rule decide which lineages each question needs.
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
    return Run(Generate(lineages, n, decoding, selector), as_dataset(prompts), ray)


def chat_for(record: Record) -> Chat:
    chat = prompt_messages(record.prompt)
    revision: Chat = [{"role": "assistant", "content": record.draft}, {"role": "user", "content": REVISE}]
    return [*chat, *revision] if record.draft else chat


class Generate(Task[Record]):
    verb, result, batch_size = "Generating", Record, 64
    needs_candidates, worth_resuming = False, True

    def __init__(
        self, lineages: Mapping[str, ModelLike], n: int, decoding: Decoding, selector: Selector | None
    ) -> None:
        self.models = {name: open_model(model) for name, model in lineages.items()}
        self.n, self.decoding, self.selector = n, decoding, selector
        self.uses_local_model = any(model.is_local for model in self.models.values())
        self.batch_size = max(1, 64 // n)

    def settings(self) -> dict[str, Any]:
        fingerprints = {f"lineage {name}": model.fingerprint for name, model in self.models.items()}
        return {
            **asdict(self.decoding),
            "n": self.n,
            "selector": self.selector and self.selector.fingerprint,
            **fingerprints,
        }

    def __call__(self, records: list[Record]) -> list[Record]:
        rows = [self._continued(record) for record in records]
        if self.selector is None:
            self._ask(rows, dict.fromkeys(self.models, self.n))
        else:
            asked, going = Counter[str](), rows
            for name in self.selector.plan_for(self.models):
                asked[name] += 1
                self._ask(going, {name: asked[name]})
                enough = self.selector.has_enough([Question.of(row) for row in going])
                going = [row for row, stop in zip(going, enough, strict=True) if not stop]
        for row in rows:
            if not row.generation_errors:
                row.model_fields_set.discard("generation_errors")
        return rows

    def _continued(self, record: Record) -> Record:
        """A copy to add to. Answers that it already has must have been made the same way."""
        earlier = record.extra("generation") or {"lineages": {}}
        if not isinstance(earlier, dict) or not isinstance(earlier.get("lineages"), dict):
            raise InputError(f"id {record.id!r}: field generation is where the settings are recorded; rename yours")
        lineages = {
            name: {"model": model.name, "fingerprint": model.fingerprint} for name, model in self.models.items()
        }
        changed = [
            f"the weights of {name}"
            for name, known in earlier["lineages"].items()
            if name in lineages and known.get("fingerprint") != lineages[name]["fingerprint"]
        ]
        if earlier.get("decoding", asdict(self.decoding)) != asdict(self.decoding):
            changed.append(f"decoding, which was {earlier['decoding']}")
        if changed:
            raise InputError(
                f"id {record.id!r} was generated with other settings ({changed[0]}); use the same, or bare prompts"
            )
        return record.model_copy(
            update={
                "candidates": list(record.candidates),
                "generation_errors": [
                    error for error in record.generation_errors if error.get("lineage") not in self.models
                ],
                "generation": {"decoding": asdict(self.decoding), "lineages": earlier["lineages"] | lineages},
            }
        )

    def _ask(self, rows: list[Record], wanted: dict[str, int]) -> None:
        def ask(name: str) -> list[tuple[Record, Completion | Failure]]:
            needs = [(row, sample) for row in rows for sample in range(row.lineages().count(name), wanted[name])]
            if not needs:
                return []
            chats = [chat_for(row) for row, _ in needs]
            seeds = [
                int(digest(self.decoding.seed, name, chat, need[1])[:7], 16)
                for chat, need in zip(chats, needs, strict=True)
            ]
            replies = self.models[name].generate(chats, self.decoding, seeds)
            return [(row, reply) for (row, _), reply in zip(needs, replies, strict=True)]

        remote = [name for name in wanted if self.models[name].is_remote]
        with ThreadPoolExecutor(len(remote) or 1) as pool:
            started = {name: pool.submit(ask, name) for name in remote}
            results = {name: started[name].result() if name in started else ask(name) for name in wanted}
        for name, replies in results.items():
            for row, reply in replies:
                if isinstance(reply, Failure):
                    row.generation_errors.append({"lineage": name, **asdict(reply)})
                else:
                    known = {key: value for key, value in asdict(reply).items() if value not in (None, ())}
                    row.candidates.append(Candidate(lineage=name, **known))

    def unfinished(self, result: Record, record: Record) -> Record | None:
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
