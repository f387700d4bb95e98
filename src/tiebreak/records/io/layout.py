"""Decides which column of a table is which field. Where the names and values allow two readings, it refuses."""

import re
import shlex
from dataclasses import dataclass, field
from typing import NoReturn

from tiebreak.errors import InputError
from tiebreak.records.io.cells import is_label, is_number, messages, nested, number, uses_decimal_comma
from tiebreak.records.io.columns import (
    CANDIDATE_ROLES,
    EITHER_ANSWER,
    USUAL_NAMES,
    fold,
    named,
    names_a_fact,
    names_a_model,
)
from tiebreak.records.io.evidence import Evidence, Table, mostly, words

ENOUGH = 10
"""So many questions on which all models agree are no coincidence."""
_PLAIN_ROLES = "draft tools response_format source domain assessor tests preamble".split()
_SCORE = re.compile(r"scores?[\s_.:/-]+(.+)|(.+?)[\s_.:/-]score|(score|rewards?)", re.I)
_OPTION = re.compile(r"(?i:(?:option|choice)[\s_]*([a-j]|\d))|([A-J])")
_MAY_BE_GOLD = ["output", "response", "completion"]


@dataclass
class Layout:
    table: Table
    roles: dict[str, str]
    """The column of each field. In a wide table, those of the question alone."""
    models: dict[str, dict[str, str]] = field(default_factory=dict)
    """In a wide table, the columns of each model's answer."""

    def free(self) -> list[str]:
        taken = {name for roles in (self.roles, *self.models.values()) for name in roles.values()}
        return [name for name in self.table.names if name not in taken]

    def spare(self, *usual: str) -> list[str]:
        """The columns with one of these names that have no field yet."""
        return named(self.free(), usual)

    def unused(self) -> list[str]:
        return [*self.free(), *(name for role, name in self.roles.items() if role.startswith("ignore."))]

    def take(self, role: str, names: list[str]) -> None:
        if names:
            self.roles.setdefault(role, names[0])

    def asks_in_replies(self) -> bool:
        """The replies are whole conversations, which hold the prompt."""
        replies = [roles["text"] for roles in (self.roles, *self.models.values()) if "text" in roles]
        return "chosen" in self.models or any(messages(v) for name in replies for v in self.table.values(name)[:1])

    def refuse(self, problem: str, *choices: tuple[str, str]) -> NoReturn:
        options = " or ".join(f"--column {shlex.quote(f'{role}={name}')}" for role, name in choices)
        raise InputError(f"{self.table.label}: {problem}; use {options}")

    def __str__(self) -> str:
        def listed(roles: dict[str, str]) -> str:
            return ", ".join(f"{name} as {role}" for role, name in roles.items() if not role.startswith("ignore."))

        models = [
            model if roles == {"text": model} else f"{model} ({listed(roles)})" for model, roles in self.models.items()
        ]
        lists = {"lineages": models, "not used": self.unused()}
        parts = [listed(self.roles), *(f"{title}: {', '.join(names)}" for title, names in lists.items() if names)]
        return "; ".join(filter(None, parts))


def decide(table: Table, evidence: Evidence) -> Layout:
    """Everything but the columns of a wide table's models."""
    layout = Layout(table, dict(table.chosen))
    _question(layout, evidence)
    _lineage(layout)
    if not any(role.startswith("text.") for role in layout.roles):
        _reply(layout, evidence)
    _prompt_parts(layout, evidence)
    for role in _PLAIN_ROLES:
        layout.take(role, layout.spare(*USUAL_NAMES[role]))
    _gold(layout, evidence)
    if "text" in layout.roles:
        _labels(layout, evidence)
        _about_the_reply(layout, evidence)
        _check_replies(layout, evidence)
        _check_questions(layout, evidence)
    else:
        layout.take("gold", layout.spare("label", "correct"))
    return layout


def _question(layout: Layout, evidence: Evidence) -> None:
    if evidence.role:
        layout.take(evidence.role, [evidence.key[layout.table]])
    # Where only prompts are shared, an id numbers the rows and not the questions.
    if evidence.role != "prompt" or not all(table.could_be("id") for table in evidence.tables):
        layout.take("id", layout.spare(*USUAL_NAMES["id"]))
    # A prompt that is wrapped in each model's own template gives way to the bare question beside it.
    prompts = [name for name in layout.spare(*USUAL_NAMES["prompt"]) if layout.table.values(name)]
    steady = [name for name in prompts if fold(name) != "task" and len(prompts) > 1 and not evidence.differs(name)]
    layout.take("prompt", [name for name in steady if layout.table.is_within(name, prompts[0])] or prompts)
    layout.take("prompt", layout.spare(*USUAL_NAMES["prompt"]))


def _lineage(layout: Layout) -> None:
    layout.take("lineage", layout.spare(*USUAL_NAMES["lineage"]))
    for name in layout.spare("generator", "system", "engine"):
        values = set(map(str, layout.table.values(name)))
        if len(values) > 1 and all(len(value.split()) < 4 for value in values):
            layout.take("lineage", [name])


def _reply(layout: Layout, evidence: Evidence) -> None:
    if "text" in layout.roles:
        return
    table, replies = layout.table, layout.spare(*USUAL_NAMES["text"])
    replies = [name for name in replies if table.values(name)] or replies[:1]
    has_gold = "gold" in layout.roles or bool(layout.spare(*USUAL_NAMES["gold"]))
    if either := layout.spare(*EITHER_ANSWER):
        # Taking a gold answer for a reply would be a leak, so the table must show that it is one.
        differing = [name for name in either if evidence.differs(name)]
        has_label = any(all(map(is_label, table.values(name))) for name in table.could_be("correct"))
        is_shown = table.is_named or "lineage" in layout.roles or has_gold or has_label
        is_wide = sum(map(names_a_model, layout.free())) > 1 and "lineage" not in layout.roles
        if not replies and not is_wide and (is_shown or (differing and names_a_model(table.lineage))):
            replies = (differing or either)[:1]
        elif differing and is_shown and all(evidence.differs(name) is False for name in replies):
            replies = differing[:1]
    if len(replies) > 1:
        replies = [name for name in replies if evidence.differs(name)] or replies
        replies = [name for name in replies if fold(name) != "text" or "prompt" in layout.roles]
        # A final answer that was drawn from the reply, or a copy of it, is no rival.
        longest = max(replies, key=lambda name: sum(len(str(value)) for value in table.values(name)))
        rivals = [
            name
            for name in replies
            if name != longest and not _is_drawn_from(table, name, longest, has_gold or bool(either))
        ]
        if rivals:
            both = [name for name in replies if name in (longest, rivals[0])]
            layout.refuse(f"either {' or '.join(both)} could hold the replies", *(("text", name) for name in both))
        replies = [longest]
    layout.take("text", replies)


def _is_drawn_from(table: Table, part: str, whole: str, has_gold: bool) -> bool:
    pairs = table.pairs(part, whole)
    if all(one == other for one, other in pairs):
        return True
    is_shorter = mostly(2 * len(one) < len(other) for one, other in pairs)
    is_quoted = table.is_within(part, whole, 0.8)
    return (is_shorter or is_quoted) if has_gold else (is_shorter and is_quoted)


def _prompt_parts(layout: Layout, evidence: Evidence) -> None:
    table = layout.table
    if "prompt" not in layout.roles:
        if not any(other.could_be("prompt") for other in evidence.tables):
            others = layout.spare("text", "source_text", "src", "source", "sentence", *USUAL_NAMES["context"])
            layout.take(
                "prompt",
                [
                    n
                    for n in others
                    if fold(n) != "source" or mostly(len(str(v)) > 15 or " " in str(v) for v in table.values(n))
                ],
            )
        if "prompt" not in layout.roles:
            return
    prompt = layout.roles["prompt"]
    inputs = [name for name in layout.spare(*USUAL_NAMES["prompt"], "text", "sentence") if fold(name) != "task"]
    inputs = [name for name in inputs if not any(messages(value) for value in table.values(name)[:1])]
    layout.take("input", [n for n in inputs if not table.is_within(prompt, n) and not table.is_within(n, prompt, 0.9)])
    layout.take("context", layout.spare(*USUAL_NAMES["context"]))
    systems = layout.spare(*USUAL_NAMES["system"], "system")
    layout.take("system", [name for name in systems if mostly(" " in str(value) for value in table.values(name))])
    lists = layout.spare(*USUAL_NAMES["options"])
    layout.take("options", [name for name in lists if mostly(_is_options(value) for value in table.values(name)[:20])])
    # Columns called A, B, C and D are options only where the gold answer is one of those letters.
    lettered = {name: match for name in layout.free() if (match := _OPTION.fullmatch(name))}
    golds = [value for name in layout.spare(*USUAL_NAMES["gold"], "answer", "label") for value in table.values(name)]
    is_letter = [str(value) in lettered for name in [*lettered][:1] for value in table.values(name)]
    are_letters = mostly(str(gold).strip() in lettered for gold in golds) and not mostly(is_letter)
    options = sorted(name for name, match in lettered.items() if match[1] or are_letters)
    if len(options) > 1 and "options" not in layout.roles:
        layout.roles |= {f"options.{chr(ord('A') + place)}": name for place, name in enumerate(options)}


def _is_options(value: object) -> bool:
    options = nested(value)
    return isinstance(options, dict) or (isinstance(options, list) and not any(isinstance(o, dict) for o in options))


def _gold(layout: Layout, evidence: Evidence) -> None:
    if "gold" in layout.roles:
        return
    table, reply = layout.table, layout.roles.get("text")
    golds = [name for name in layout.spare(*USUAL_NAMES["gold"]) if table.values(name)]
    for other in golds[1:]:
        if fold(golds[0]) != "gold" and not table.is_within(golds[0], other) and not table.is_within(other, golds[0]):
            layout.refuse(f"either {golds[0]} or {other} could be the gold answer", ("gold", golds[0]), ("gold", other))
    either = layout.spare(*EITHER_ANSWER)
    if reply:  # One that follows each model's reply is that model's final answer.
        either = [name for name in either if not (evidence.differs(name) and table.is_within(name, reply))]
        either = [
            n
            for n in either
            if fold(n) != "final_answer" or evidence.differs(n) is False or not table.is_within(n, reply, 0.9)
        ]
        either += [name for name in layout.spare(*_MAY_BE_GOLD) if evidence.differs(name) is False]
    layout.take("gold", golds or either)


def _labels(layout: Layout, evidence: Evidence) -> None:
    table, roles = layout.table, layout.roles
    if "correct" not in roles:
        verdicts = [name for name in layout.spare("score", "acc", "accuracy") if _are_labels(table, name)]
        usual = [name for name in layout.spare(*USUAL_NAMES["correct"]) if fold(name) != "label"]
        layout.take("correct", usual)
        if label := layout.spare("label"):
            _label(layout, evidence, label[0])
        layout.take("correct", verdicts)
    if (name := roles.get("correct")) and "quality" not in roles and not _are_labels(table, name):
        values = _items(table, name)
        if all(map(is_number, values)):
            comma = uses_decimal_comma(values)
            if "correct" not in table.chosen and not all(0 <= _number(value, comma) <= 1 for value in values):
                layout.refuse(f"column {name} holds numbers other than 0 and 1", ("quality", name), ("gold", name))
            roles["quality"] = roles.pop("correct")
        elif "correct" not in table.chosen and not any(map(is_label, values)):
            layout.refuse(f"column {name} holds no true or false", ("gold", name), ("ignore", name))
    if "quality" not in roles:
        numbers = [
            name for name in layout.spare(*USUAL_NAMES["quality"]) if mostly(map(is_number, _items(table, name)))
        ]
        ratings = [name for name in numbers if len(evidence.variety(name)) < ENOUGH or evidence.differs(name)]
        if len(ratings) == 1 or (ratings and fold(ratings[0]) == "quality"):
            layout.take("quality", ratings)
        elif ratings and not {"correct", "gold"} & set(roles):
            layout.refuse(f"any of {', '.join(ratings)} could be the label", *(("quality", name) for name in ratings))


def _number(value: object, comma: bool | None) -> float:
    try:
        return number(value, comma) or 0
    except ValueError:
        return -1


def _items(table: Table, name: str) -> list[object]:
    """A column's values, where a row with several answers has a list of them."""
    values = map(nested, table.values(name))
    items = (item for value in values for item in (value if isinstance(value, list) else [value]))
    return [item for item in items if str(item).lower() not in ("none", "null", "nan", "na", "n/a", "")]


def _are_labels(table: Table, name: str) -> bool:
    return all(map(is_label, _items(table, name)))


def _label(layout: Layout, evidence: Evidence, name: str) -> None:
    """`label` is a verdict on the reply, a rating of it, or the gold answer."""
    table, reply = layout.table, layout.roles["text"]
    values, differs = _items(table, name), evidence.differs(name)
    if not mostly(map(is_label, values)) or (all(map(is_number, values)) and not _are_labels(table, name)):
        layout.take("quality" if differs and all(map(is_number, values)) else "gold", [name] if values else [])
    elif "correct" in layout.roles:
        layout.take("gold", [] if differs else [name])
    elif differs or "gold" in layout.roles:
        layout.take("correct", [name])
    else:
        ends = (words(value) for value in table.values(reply))
        is_yes_or_no = mostly(
            end and (is_label(end[0]) or is_label(end[-1])) and len(end) < 200 and _same_kind(end, values)
            for end in ends
        )
        disputed = sum(count > 1 for count in evidence.variety(reply))
        if is_yes_or_no and disputed and all(len(words(value)) == 1 for value in table.values(reply)):
            layout.take("gold", [name])  # Opposite answers cannot both be right.
        elif is_yes_or_no or (differs is False and disputed >= ENOUGH // 2):
            problem = f"column {name} could be the gold answer, or say whether each reply is right"
            layout.refuse(problem, ("gold", name), ("correct", name))
        else:
            layout.take("correct", [name])


def _same_kind(reply: list[str], labels: list[object]) -> bool:
    """A reply that ends in 1 or 0 may be a sum, and matters only beside labels that are numbers too."""
    return is_number(labels[0]) or bool({reply[0], reply[-1]} & {"yes", "no", "true", "false"})


def _about_the_reply(layout: Layout, evidence: Evidence) -> None:
    for role in ("reasoning", "finish_reason", "tool_calls", "scores", "sample"):
        names = layout.spare(*USUAL_NAMES[role])
        layout.take(role, [name for name in names if role != "reasoning" or evidence.differs(name) is not False])
    # A metric needs the gold answer, so no selector may see it.
    for name in layout.free():
        match = len(name) < 200 and fold(name) not in USUAL_NAMES["quality"] and _SCORE.fullmatch(name)
        if match and (values := _items(layout.table, name)) and any(map(is_number, values)):
            layout.take(f"score.{match[match.lastindex or 0].strip(' _-').lower()}", [name])


def _check_replies(layout: Layout, evidence: Evidence) -> None:
    """Models that always write the same text have been given the gold answer's column."""
    table, reply, gold = layout.table, layout.roles["text"], layout.roles.get("gold")
    if "text" in table.chosen or evidence.differs(reply):
        return
    texts = [name for name in layout.free() if not names_a_fact(name) and not all(map(is_number, table.values(name)))]
    rivals = [name for name in texts if evidence.differs(name)]
    is_gold = gold and len(pairs := table.pairs(reply, gold)) >= ENOUGH and all(a == b for a, b in pairs)
    shared = sum(len(evidence.by_lineage(group)) > 1 for group in evidence.groups)
    may_be_gold = fold(reply) in (*EITHER_ANSWER, *_MAY_BE_GOLD, "text")
    if (
        evidence.differs(reply) is False
        and shared
        and may_be_gold
        and (rivals or (shared >= ENOUGH and (is_gold or not gold)))
    ):
        problem = f"every model has the same text in column {reply}, so it looks like the gold answer"
        layout.refuse(problem, ("text", rivals[0] if rivals else "NAME"), ("text", reply))


def _check_questions(layout: Layout, evidence: Evidence) -> None:
    """Rows with one prompt are not samples if every model has them under the same few values of another column."""
    if evidence.role != "prompt" or {"sample", "context", "input"} & set(layout.roles):
        return
    groups = [rows for group in evidence.groups if len(rows := evidence.by_lineage(group)) > 1]
    for name in layout.free():
        values = ([frozenset(str(row.data.get(name)) for row in rows) for rows in group] for group in groups)
        if mostly(len(set(sets)) == 1 and len(sets[0]) > 1 for sets in values) and not all(
            map(is_number, layout.table.values(name))
        ):
            problem = f"rows with the same prompt differ in column {name}, so they may be different questions"
            layout.refuse(problem, ("input", name), ("sample", name))


def answer_roles(roles: dict[str, str]) -> dict[str, str]:
    return {role: name for role, name in roles.items() if role in CANDIDATE_ROLES or role.startswith("score.")}
