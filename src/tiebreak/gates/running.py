"""`gate run`: checks the hashes, writes down the picks, and only then opens the labels."""

import time
from datetime import datetime
from pathlib import Path

from pydantic import BaseModel

from tiebreak.answers.question import Question
from tiebreak.errors import InputError, ModelError
from tiebreak.evaluation import controls
from tiebreak.evaluation.baselines import solved
from tiebreak.evaluation.results import Finding, Spending, Tested
from tiebreak.evaluation.scoring import Scoreboard
from tiebreak.gates.conditions import Measurer
from tiebreak.gates.freezing import refuse_if_spent, status_of
from tiebreak.gates.ledger import Ledger, held
from tiebreak.gates.protocol import Stage
from tiebreak.gates.sealing import sealed_path
from tiebreak.gates.workspace import Workspace
from tiebreak.learning.corpus import Corpus
from tiebreak.options import CacheLike
from tiebreak.records.digest import file_digest
from tiebreak.records.duplicates import Seen, group_duplicates
from tiebreak.records.io.reading import PathLike, read
from tiebreak.records.io.writing import replacing
from tiebreak.records.record import Record
from tiebreak.report import sentences
from tiebreak.report.gate import condition_rows
from tiebreak.report.page import GatePanel, write_report
from tiebreak.report.terminal import paragraph, table
from tiebreak.report.verbs import WordedEvaluation
from tiebreak.selection.announcing import announce
from tiebreak.selection.commit import Decision
from tiebreak.selection.selector import Selector


class Picks(BaseModel):
    """Everything that a stage decides, in the order of its rows, before it sees a label."""

    format_version: int = 1
    ids: list[str | int | None]
    selector: list[Decision]
    rivals: dict[str, list[Decision]]
    shuffled: list[Decision] | None
    one_of_each: dict[int, Decision]
    spending: Spending


class StageResult(BaseModel):
    stage: str
    passed: bool
    sentence: str
    provenance: str
    """When it was frozen and run, and on what."""
    findings: list[Finding]
    evaluation: WordedEvaluation
    report: Path

    def __str__(self) -> str:
        conditions = table(condition_rows(self.findings, self.evaluation.label_kind), ends_in_words=True)
        ending = paragraph(self.sentence, *sentences.warnings(self.evaluation), f"Report: {self.report}")
        return "\n".join([paragraph(self.provenance), conditions, ending])


def run(protocol: PathLike, *, cache: CacheLike = None) -> StageResult:
    """Run a frozen protocol's next stage, once: write down its picks, then open its labels.

    Args:
        protocol: The protocol's TOML file.
        cache: The folder for model results; None for the usual one, and False for none.

    Returns:
        The stage's result, which says whether it `passed`.
    """
    space = Workspace(protocol, cache)
    with held(space.folder) as ledger:
        stage = _next_stage(space, ledger)
        records, path = space.records(stage), space.results / f"{stage.name}.picks.json"
        earlier = (
            []
            if ledger.find(space.name, "opened", stage=stage.name)
            else refuse_if_spent(space, ledger, stage, records)
        )
        if (picked := ledger.find(space.name, "picked", stage=stage.name)) is None:
            picks = _pick(space, ledger, stage, records)
            with replacing(path) as file:
                file.write(picks.model_dump_json().encode())
            ledger.append("picked", space.name, stage=stage.name, picks=file_digest(path))
        elif not path.exists() or picked["picks"] != file_digest(path):
            raise InputError(f"{path} has changed since the picks were written down; restore it")
        if not ledger.find(space.name, "opened", stage=stage.name):
            ledger.open_labels(space.name, stage.name, Seen.of(records), earlier)
        result = _score_stage(space, ledger, stage, records, Picks.model_validate_json(path.read_bytes()))
        findings = [finding.model_dump() for finding in result.findings]
        ledger.append("result", space.name, stage=stage.name, passed=result.passed, findings=findings)
    return result


def _next_stage(space: Workspace, ledger: Ledger) -> Stage:
    now = status_of(space, ledger)
    states = list(now.stages.values())
    if "not frozen" in states:
        raise InputError(f"{space.name} is not frozen; run `tiebreak gate freeze {space.path}` first")
    if missed := ledger.find(space.name, "result", passed=False):
        raise InputError(f"{space.name} missed at stage {missed['stage']} and is closed; the result stands")
    if now.changed:
        raise InputError(f"{', '.join(now.changed)} changed since the freeze; restore what was frozen")
    if set(states) == {"passed"}:
        raise InputError(f"every stage of {space.name} has passed; there is nothing left to run")
    return space.protocol.stages[states.count("passed")]


def _decide(selector: Selector, records: list[Record], questions: list[Question], task: str) -> list[Decision]:
    announce(selector, questions)
    return controls.decide_assigned(controls.as_deployed(selector, records), questions, task)


def _pick(space: Workspace, ledger: Ledger, stage: Stage, records: list[Record]) -> Picks:
    questions = [Question.of(record) for record in records]
    selector = space.selector(stage.selector, ledger)
    start = time.monotonic()
    decisions = _decide(selector, records, questions, "Selecting")
    spending = Spending(calls=selector.usage.calls, tokens=selector.usage.tokens, seconds=time.monotonic() - start)
    rivals = {name: _decide(space.selector(name, ledger), records, questions, name) for name in stage.rivals}
    scrambled = None
    if stage.causality:
        prompts = group_duplicates(records)
        scrambled = _decide(selector, records, controls.shuffled(questions, prompts, space.protocol.seed), "Causality")
    # A server that is down should not spend the stage, unless the protocol has said how many failures it accepts.
    errors = [d for part in (decisions, scrambled or [], *rivals.values()) for d in part if d.reason == "error"]
    if errors and not any(condition.measure == "errors" for condition in stage.conditions):
        raise ModelError(
            f"{len(errors):,} picks failed ({errors[0].detail}); the labels are still sealed, so run again"
        )
    one_of_each = controls.decide_one_of_each(controls.as_deployed(selector, records), questions)
    ids = [record.id for record in records]
    return Picks(
        ids=ids, selector=decisions, rivals=rivals, shuffled=scrambled, one_of_each=one_of_each, spending=spending
    )


def _score_stage(space: Workspace, ledger: Ledger, stage: Stage, records: list[Record], picks: Picks) -> StageResult:
    protocol, labels = space.protocol, sealed_path(space.file(stage.data))
    # Sealing has already turned failed generations into candidates.
    graded = [record.model_copy(update={"generation_errors": []}) for record in read(labels)]
    # The vote that the selector must beat reads answers by the same rule.
    extractor = space.selector(stage.selector, ledger).extractor
    corpus = Corpus.read(graded, lineages=protocol.lineages, scores=(), extractor=extractor, complete=True)
    board = Scoreboard(corpus, protocol.default)
    if board.questions != [Question.of(record, extractor) for record in records]:
        raise InputError(f"{labels} does not hold the questions of {stage.data}; seal them together")
    rivals = {name: solved(board.rows, decisions) for name, decisions in picks.rivals.items()}
    measurer = Measurer(board, picks.selector, rivals, picks.shuffled, protocol.disagreement == "texts")
    findings = [measurer.check(condition) for condition in stage.conditions]
    defaults = [board.policy.default(question) for question in board.questions]
    evaluation = board.evaluation(Tested(kind="frozen", name=stage.selector), picks.selector, defaults, picks.rivals)
    evaluation.cost = controls.cost(board, picks.spending, picks.one_of_each)
    evaluation.causality = controls.causality(board, picks.selector, picks.shuffled) if picks.shuffled else None

    passed, later = all(finding.passed for finding in findings), protocol.stages[protocol.stages.index(stage) + 1 :]
    consequence = (
        f"{space.name} is closed" if not passed else f"stage {later[0].name} is open" if later else "it was the last"
    )
    sentence = f"Stage {stage.name} {'passed' if passed else 'missed'}: {consequence}."
    frozen, opened = ledger.find(space.name, "frozen"), ledger.find(space.name, "opened", stage=stage.name)
    assert frozen and opened
    if earlier := opened["opened_before_by"]:
        sentence += f" These labels had already been opened by {', '.join(earlier)}."
    frozen_at, opened_at = (f"{datetime.fromisoformat(entry['time']):%Y-%m-%d %H:%M} UTC" for entry in (frozen, opened))
    provenance = (
        f"{space.name}, frozen {frozen_at}, run {opened_at} on the {len(records):,} questions of "
        f"{space.file(stage.data)}. The strongest lineage there is {board.best_lineage}."
    )
    worded, report = WordedEvaluation.of(evaluation), space.results / f"{stage.name}.html"
    conditions = condition_rows(findings, evaluation.label_kind)
    write_report(worded, report, GatePanel(passed, sentence, provenance, conditions, ledger.head))
    return StageResult(
        stage=stage.name,
        passed=passed,
        sentence=sentence,
        provenance=provenance,
        findings=findings,
        evaluation=worded,
        report=report,
    )
