"""What the page and the terminal are told. No lineage is tied to an answer, and nothing shows how many give it."""

import json
from typing import Any

from tiebreak.evaluation.statistics import WORTHWHILE, Comparison
from tiebreak.labelling.item import LABELLED_BY
from tiebreak.labelling.session import PERSON, Session, Shown
from tiebreak.labelling.standing import FEWEST, Standing
from tiebreak.records.record import prompt_text

LONGEST_HEADLINE = 200


def state(session: Session) -> dict[str, Any]:
    shown, standing = session.shown(), session.standing()
    return {
        "step": session.step,
        "progress": progress(session),
        "next": session.next_command,
        "can_undo": session.sampler.last() is not None,
        "verdict": verdict(standing),
        "intervals": intervals(standing),
        "question": shown and _question(shown),
    }


def _question(shown: Shown) -> dict[str, Any]:
    record, question = shown.item.record, shown.item.question
    gold = record.gold if record.gold is None or isinstance(record.gold, str) else _json(record.gold)
    extras = {"Reference": gold, "Draft": record.draft, "Tools": record.tools and _json(record.tools)}
    answers = []
    for number, (place, *_) in enumerate(shown.answers):
        reply, final = question.replies[place], question.answers[place]
        is_headline = final.kind not in ("prose", "calls") and len(final.text) <= LONGEST_HEADLINE
        answers.append(
            {
                "final": final.text if is_headline and final.text != reply.body.strip() else "",
                "text": "\n\n".join(filter(None, [reply.body.strip(), reply.calls])) or reply.text,
                "cut_off": reply.cut_off,
                "right": shown.marks[number],
                "proposed": shown.proposed and shown.proposed[number],
            }
        )
    return {
        "prompt": prompt_text(record.prompt),
        "extras": [[name, text] for name, text in extras.items() if text],
        "answers": answers,
        "problem": shown.problem,
    }


def _json(value: Any) -> str:
    return json.dumps(value, indent=1, ensure_ascii=False, default=str)


def progress(session: Session) -> str:
    sampler = session.sampler
    done = [item for item, draw in zip(sampler.items, sampler.draws, strict=True) if draw.turn and item.is_graded]
    by_model = sum(
        any((c.model_extra or {}).get(LABELLED_BY, PERSON) != PERSON for c in item.record.candidates) for item in done
    )
    skipped = sum(draw.skipped for draw in sampler.draws)
    parts = [
        f"{len(done):,} labelled" + (f" ({by_model:,} model-labelled)" if by_model else ""),
        *([f"{skipped:,} skipped"] if skipped else []),
        f"{sampler.remaining:,} more whose answers differ",
    ]
    return ", ".join(parts)


def verdict(standing: Standing | None) -> str:
    if standing is None:
        return f"The interval appears after {FEWEST} questions that every lineage was asked."
    tried = "a vote" if standing.selector_against_best is None else "a vote or the selector"
    return {
        "selector": f"So far: the selector beats {standing.best} and the vote.",
        "vote": f"So far: a vote beats {standing.best}, the best lineage.",
        "lineage": f"So far: {tried} gains under {WORTHWHILE * 100:.0f} points on {standing.best}, the best lineage.",
        "unsure": f"So far: too close to tell. The best lineage may be {standing.best}.",
    }[standing.verdict]


def intervals(standing: Standing | None) -> list[dict[str, Any]]:
    """In points of accuracy over the whole file."""
    if standing is None:
        return []

    def interval(name: str, comparison: Comparison) -> dict[str, Any]:
        gain, low, high = (100 * x / standing.questions for x in (comparison.gain, comparison.low, comparison.high))
        text = f"{gain:+z.1f} points (95% interval {low:+z.1f} to {high:+z.1f})"
        return {"name": name, "gain": gain, "low": low, "high": high, "text": text}

    named = {
        "Selector against the best lineage": standing.selector_against_best,
        "Selector against the vote": standing.selector_against_vote,
        "Vote against the best lineage": standing.vote_against_best,
    }
    return [interval(name, comparison) for name, comparison in named.items() if comparison]


def summary(session: Session) -> str:
    standing, path = session.standing(), str(session.store.path)
    lines = [f"{interval['name']}: {interval['text']}" for interval in intervals(standing)]
    closing = f"Next: {session.next_command}"
    return "\n".join([f"{path}: {progress(session)}.", *lines, *([verdict(standing), closing] if standing else [])])
