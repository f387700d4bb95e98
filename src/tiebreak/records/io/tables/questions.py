"""The columns that make up the question."""

import re

from tiebreak.records.io.cells import is_number, messages, mostly, nested
from tiebreak.records.io.columns import USUAL_NAMES, fold, names_a_fact
from tiebreak.records.io.tables.layout import Layout

_PLAIN_ROLES = "draft tools response_format source domain assessor tests preamble".split()
_OPTION = re.compile(r"(?i:(?:option|choice)[\s_]*([a-j]|\d))|([A-J])")


def find_question(layout: Layout) -> None:
    table, evidence = layout.table, layout.evidence
    if evidence.role:
        layout.take(evidence.role, [evidence.key[table]])
    # Where only prompts are shared, an id numbers the rows and not the questions.
    if evidence.role != "prompt" or not all(other.could_be("id") for other in evidence.tables):
        layout.take("id", layout.spare(*USUAL_NAMES["id"]))
    # A prompt that is wrapped in each model's own template gives way to the bare question beside it.
    prompts = [name for name in evidence.prompts[table] if name in layout.free()]
    if len(prompts) > 1 and evidence.differs(prompts[0]):
        layout.take("prompt", [name for name in prompts[1:] if table.is_within(name, prompts[0], 0.9)])
    layout.take("prompt", [name for name in prompts if table.values(name)] or prompts)


def find_parts(layout: Layout) -> None:
    for role in _PLAIN_ROLES:
        layout.take(role, layout.spare(*USUAL_NAMES[role]))
    table, prompt = layout.table, layout.roles.get("prompt")
    if prompt is None:
        return
    # Beside a question, a query is the SQL that answers it.
    is_instruction = fold(prompt) in ("prompt", "instruction", "task")
    others = ["question", "problem", "query"] if is_instruction else ["instruction"]
    for name in layout.spare("input", "inputs", "input_text", "user_input", "text", "sentence", *others):
        is_repeat = table.is_within(prompt, name) or table.is_within(name, prompt, 0.9)
        if not is_repeat and not any(map(messages, table.values(name)[:1])):
            layout.take("input", [name])
    layout.take("context", layout.spare(*USUAL_NAMES["context"]))
    systems = layout.spare(*USUAL_NAMES["system"], "system")
    layout.take("system", [name for name in systems if mostly(" " in str(value) for value in table.values(name))])
    lists = layout.spare(*USUAL_NAMES["options"])
    layout.take("options", [name for name in lists if mostly(map(_is_options, table.values(name)[:20]))])
    if "options" not in layout.roles:
        _find_lettered_options(layout)


def _is_options(value: object) -> bool:
    options = nested(value)
    return isinstance(options, dict) or (isinstance(options, list) and not any(isinstance(o, dict) for o in options))


def _find_lettered_options(layout: Layout) -> None:
    """Columns called A, B and C are options only where the gold answers are those letters, and their values are not."""
    table = layout.table
    found = {name: match for name in layout.free() if (match := _OPTION.fullmatch(name))}

    def are_letters(names: list[str]) -> bool:
        return mostly(str(value).strip() in found for name in names for value in table.values(name))

    golds = layout.spare(*USUAL_NAMES["gold"], "answer", "label")
    are_options = found and are_letters(golds) and not are_letters([*found])
    if len(options := sorted(name for name, match in found.items() if match[1] or are_options)) > 1:
        layout.roles |= {f"options.{chr(ord('A') + place)}": name for place, name in enumerate(options)}


def check_repeats(layout: Layout) -> None:
    """Rows with one prompt are samples, unless an unknown column looks like the rest of the question."""
    table, evidence = layout.table, layout.evidence
    if evidence.role != "prompt" or {"sample", "context", "input"} & set(layout.roles):
        return
    names = [name for name in layout.free() if not all(map(is_number, table.values(name)))]
    groups = list(map(evidence.by_lineage, evidence.groups)) if names else []
    for name in names:
        values = [[{str(row.data.get(name)) for row in rows} for rows in group] for group in groups]
        is_shared = mostly(len(first) > 1 and [first] * len(rest) == rest for first, *rest in values if rest)
        is_given = table.names.index(name) < table.names.index(layout.roles["text"]) and not names_a_fact(name)
        if is_shared or (is_given and len(groups) <= 3 and all(len(sets[0]) > 2 for sets in values)):
            problem = f"rows with the same prompt differ in column {name}, so they may be different questions"
            layout.refuse(problem, ("input", name), ("sample", name), ("lineage", name))
