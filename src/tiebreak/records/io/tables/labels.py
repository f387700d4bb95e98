"""The columns that a selector must never see: the gold answer, verdicts and ratings."""

from tiebreak.records.io.cells import is_label, is_number, mostly, words
from tiebreak.records.io.columns import EITHER_ANSWER, MAY_BE_GOLD, USUAL_NAMES, fold
from tiebreak.records.io.tables.evidence import ENOUGH
from tiebreak.records.io.tables.layout import Layout

_MAY_BE_VERDICTS = "score acc accuracy verdict grade result outcome judgment judgement correct_answer".split()
_LAST_RESORTS = "ref references targets summary translation".split()


def find_gold(layout: Layout) -> None:
    table, evidence, reply = layout.table, layout.evidence, layout.roles.get("text")
    if "gold" in layout.roles:
        return
    golds = [name for name in layout.spare(*USUAL_NAMES["gold"]) if table.values(name)]
    golds = [n for n in golds if not (fold(n) in _MAY_BE_VERDICTS and table.has_verdicts(n) and evidence.differs(n))]
    for other in golds[1:]:
        if fold(golds[0]) != "gold" and not table.is_within(golds[0], other) and not table.is_within(other, golds[0]):
            layout.refuse(f"either {golds[0]} or {other} could be the gold answer", ("gold", golds[0]), ("gold", other))
    layout.take("gold", golds)
    if reply is None:
        layout.take("gold", layout.spare(*EITHER_ANSWER, *MAY_BE_GOLD, "label", "correct", *_LAST_RESORTS))
        return
    for name in layout.spare(*EITHER_ANSWER):
        # One that follows each model's reply is that model's final answer.
        differs = evidence.differs(name)
        may_follow = differs or (differs is None and fold(name) == "final_answer")
        layout.take("gold", [] if may_follow and table.is_within(name, reply) else [name])
    layout.take("gold", [name for name in layout.spare(*MAY_BE_GOLD) if evidence.differs(name) is False])
    layout.take("gold", [name for name in layout.spare(*_LAST_RESORTS) if not evidence.differs(name)])


def find_labels(layout: Layout) -> None:
    table, roles = layout.table, layout.roles
    layout.take("correct", [name for name in layout.spare(*USUAL_NAMES["correct"]) if fold(name) != "label"])
    for name in layout.spare("label"):
        _place_label(layout, name)
    layout.take("correct", [name for name in layout.spare(*_MAY_BE_VERDICTS) if table.has_verdicts(name)])
    if "correct" in roles and not table.has_verdicts(name := roles["correct"]):
        values, is_chosen = table.items(name), "correct" in table.chosen
        if "quality" not in roles and all(map(is_number, values)):
            if not is_chosen and not all(is_label(value) or str(value)[:2] in ("0.", "0,") for value in values):
                layout.refuse(f"column {name} holds numbers other than 0 and 1", ("quality", name), ("gold", name))
            roles["quality"] = roles.pop("correct")
        elif values and not is_chosen and not any(map(is_label, values)):
            layout.refuse(f"column {name} holds no true or false", ("gold", name), ("ignore", name))
    if "quality" not in roles:
        _find_quality(layout)


def _find_quality(layout: Layout) -> None:
    evidence, names = layout.evidence, layout.spare(*USUAL_NAMES["quality"])
    names = [name for name in names if mostly(map(is_number, layout.table.items(name)))]
    # A rating that is the same for all of a question's answers rates the question.
    names = [name for name in names if evidence.differs(name) or len(evidence.variety(name)) < ENOUGH]
    if len(names) == 1 or (names and fold(names[0]) == "quality"):
        layout.take("quality", names)
    elif names and not {"correct", "gold"} & set(layout.roles):
        layout.refuse(f"any of {', '.join(names)} could be the label", *(("quality", name) for name in names))


def _place_label(layout: Layout, name: str) -> None:
    """`label` is a verdict on the reply, a rating of it, or the gold answer."""
    table, evidence, reply = layout.table, layout.evidence, layout.roles["text"]
    values, differs = table.items(name), evidence.differs(name)
    if all(map(is_number, values)) and not table.has_verdicts(name):
        layout.take("quality" if differs else "gold", [name] if values else [])
    elif not mostly(map(is_label, values)) or "correct" in layout.roles:
        layout.take("gold", [] if differs and "correct" in layout.roles else [name])
    elif differs or "gold" in layout.roles:
        layout.take("correct", [name])
    else:
        replies = [words(value) for other in evidence.tables for value in other.values(reply)]
        classes = {"yes", "no", "true", "false", *(("0", "1") if is_number(values[0]) else ())}
        is_yes_or_no = mostly(classes.intersection(reply[:1] + reply[-1:]) for reply in replies)
        disputed = sum(count > 1 for count in evidence.variety(reply))
        is_class = fold(reply).startswith(("pred", "y_pred")) and all(len(reply) <= 2 for reply in replies)
        if is_yes_or_no and disputed and len({tuple(reply) for reply in replies}) == 2:
            layout.take("gold", [name])  # Opposite answers cannot both be right.
        elif is_yes_or_no or is_class or (differs is False and 2 * disputed >= ENOUGH):
            problem = f"column {name} could be the gold answer, or say whether each reply is right"
            layout.refuse(problem, ("gold", name), ("correct", name))
        else:
            layout.take("correct", [name])
