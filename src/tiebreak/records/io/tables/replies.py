"""The columns that hold a row's one reply, and what is known about it before grading."""

import re

from tiebreak.records.io.cells import is_label, is_number, mostly
from tiebreak.records.io.columns import EITHER_ANSWER, MAY_BE_GOLD, USUAL_NAMES, fold, names_a_fact, names_a_model
from tiebreak.records.io.tables.evidence import ENOUGH, Table
from tiebreak.records.io.tables.layout import Layout
from tiebreak.records.io.tables.wide import model_columns

_SCORE = re.compile(r"scores?[\s_.:/-]+(.+)|(.+?)[\s_.:/-]+score|(score|rewards?)", re.I)
_VARIANTS = "method variant approach strategy adapter checkpoint provider agent experiment run_name".split()


def find_reply(layout: Layout) -> None:
    table, evidence, roles = layout.table, layout.evidence, layout.roles
    variants = [name for name in layout.spare(*_VARIANTS) if table.names_several(name) and evidence.differs(name)]
    layout.take("lineage", [*table.lineage_columns, *([] if table.is_named else variants)])
    if any(role.partition(".")[0] == "text" for role in roles):
        return
    replies = layout.spare(*USUAL_NAMES["text"])
    replies = [name for name in replies if table.values(name)] or replies[:1]
    models = [] if "lineage" in roles else model_columns(layout.free())
    if len(models) > 1:
        # Beside the models' own columns, `output` is what they should have written.
        replies = [name for name in replies if fold(name) not in MAY_BE_GOLD or evidence.differs(name)]
    elif not replies or all(fold(name) in MAY_BE_GOLD and evidence.differs(name) is False for name in replies):
        replies = _shown_answers(layout, must_differ=bool(replies)) or replies
    if len(replies) == len(models) == 1 and fold(replies[0]) in MAY_BE_GOLD and not evidence.differs(replies[0]):
        replies += [name for name in models if mostly(isinstance(value, str) for value in table.values(name))]
    layout.take("text", [_one_reply(layout, replies)] if len(replies) > 1 else replies)


def _shown_answers(layout: Layout, *, must_differ: bool) -> list[str]:
    """Taking a gold `answer` for a reply would be a leak, so the table must show that it is one."""
    table, names, golds = layout.table, layout.spare(*EITHER_ANSWER), layout.table.could_be("gold")
    differing = [name for name in names if layout.evidence.differs(name)]
    has_label = any(all(map(is_label, table.values(name))) for name in table.could_be("correct"))
    has_other_gold = bool(names and golds) and not (len(table.rows) >= ENOUGH and table.is_copy(names[0], golds[0]))
    is_shown = table.is_named or "lineage" in layout.roles or has_label or has_other_gold
    if differing and (is_shown or names_a_model(table.lineage)):
        return differing[:1]
    return names[:1] if is_shown and not must_differ else []


def _one_reply(layout: Layout, names: list[str]) -> str:
    """A column that no model changes is no reply, and nor is a final answer that was drawn from one."""
    table = layout.table
    names = [name for name in names if layout.evidence.differs(name)] or names
    names = [name for name in names if fold(name) != "text"] or names
    longest = max(names, key=lambda name: sum(len(str(value)) for value in table.values(name)))
    has_gold = bool(table.could_be("gold") or layout.spare(*EITHER_ANSWER))
    for name in names:
        if name != longest and not _is_drawn_from(table, name, longest, has_gold):
            both = [other for other in names if other in (longest, name)]
            layout.refuse(f"either {' or '.join(both)} could hold the replies", *(("text", one) for one in both))
    return longest


def _is_drawn_from(table: Table, part: str, whole: str, has_gold: bool) -> bool:
    is_shorter = mostly(2 * len(one) < len(other) for one, other in table.pairs(part, whole))
    is_quoted = table.is_within(part, whole, 0.9)
    return table.is_copy(part, whole) or ((is_shorter or is_quoted) if has_gold else (is_shorter and is_quoted))


def find_details(layout: Layout) -> None:
    for role in ("finish_reason", "tool_calls", "scores", "sample"):
        layout.take(role, layout.spare(*USUAL_NAMES[role]))
    thoughts = layout.spare(*USUAL_NAMES["reasoning"])
    layout.take("reasoning", [name for name in thoughts if layout.evidence.differs(name) is not False])
    for name in layout.free():
        # A metric is worked out from the gold answer, so no selector may see it.
        match = len(name) < 200 and fold(name) not in USUAL_NAMES["quality"] and _SCORE.fullmatch(name)
        if match and any(map(is_number, layout.table.items(name))):
            layout.take(f"score.{match[match.lastindex or 0]}", [name])


def check_replies(layout: Layout) -> None:
    """Models that always write the same text have been given the gold answer's column."""
    table, evidence, reply, gold = layout.table, layout.evidence, layout.roles["text"], layout.roles.get("gold")
    if "text" in table.chosen or evidence.differs(reply) is not False:
        return
    shared = sum(len(evidence.by_lineage(group)) > 1 for group in evidence.groups)
    kinds = {False, all(map(is_number, table.values(reply)))}
    alike = [name for name in layout.free() if all(map(is_number, table.values(name))) in kinds]
    rivals = [name for name in alike if not names_a_fact(name) and evidence.differs(name)]
    is_gold = table.is_copy(reply, gold) if gold else fold(reply) in EITHER_ANSWER
    may_be_gold = not gold and fold(reply) in (*EITHER_ANSWER, *MAY_BE_GOLD)
    if shared and ((is_gold and (rivals or shared > 2)) or (may_be_gold and (rivals or shared >= ENOUGH))):
        problem = f"every model has the same text in column {reply}, so it looks like the gold answer"
        layout.refuse(problem, ("text", rivals[0] if rivals else "NAME"), ("text", reply))
