"""The part of a table's layout that gives each model, or each side of a comparison, columns of its own."""

import re

from tiebreak.records.io.cells import is_label, is_number, messages, mostly, words
from tiebreak.records.io.columns import USUAL_NAMES, Columns, fold, names_a_fact, names_a_model
from tiebreak.records.io.tables.layout import Layout

PREFERRED = {"chosen": 1.0, "rejected": 0.0}
_PARTS = {
    name: role
    for role in ("text", "correct", "quality", "reasoning", "finish_reason", "tool_calls", "lineage")
    for name in USUAL_NAMES[role]
    if not name.startswith(("model_", "llm_", "system_")) or role == "lineage"
} | {"answer": "text", "conversation": "text", "solution": "text", "generator": "lineage", "score": "score.score"}
_PART = "|".join(name.replace("_", r"[\s_-]?") for name in sorted(_PARTS, key=len, reverse=True))
_MODEL_PART = (  # Compiled on first use, since it is slow to compile.
    rf"(?i)(?P<model>.+?)[\s_.:/(-]+(?P<part>{_PART})\)?|(?P<part2>{_PART})(?:[\s_.:/(-]+|(?=\d$))(?P<model2>.+?)\)?"
)
_ORDER = {name.replace("_", ""): (place, role) for place, (name, role) in enumerate(_PARTS.items())}


def model_columns(names: list[str]) -> list[str]:
    """The columns whose names alone say that each holds one model's replies."""
    names = [name for name in names if len(name) < 200 and not Columns().is_known(name)]
    groups = _groups(names)
    texts = [parts["text"] for model, parts in groups.items() if "text" in parts and _is_model(model)]
    grouped = {name for parts in groups.values() for name in parts.values()}
    return texts + [name for name in names if name not in grouped and _is_model(name)]


def _is_model(name: str) -> bool:
    return names_a_model(name) and not names_a_fact(name)


def find_models(layout: Layout, *, bare: bool) -> None:
    """With `bare`, a column may be a model's although its name has no word such as `response`."""
    roles = layout.roles
    own = {role: roles.pop(role) for role in list(roles) if re.match(r"(text|correct|quality)\.", role)}
    groups = _groups([name for name in layout.free() if len(name) < 200])
    if any(role.startswith("text.") for role in own):
        texts = {parts["text"]: model for model, parts in groups.items() if "text" in parts}
        for role, name in own.items():
            if role.startswith("text."):
                model = texts.get(name, name) if role == f"text.{name}" else role.removeprefix("text.")
                layout.models[model] = groups.get(texts.get(name, model), {}) | {"text": name}
    elif len(sides := [side for side in PREFERRED if "text" in groups.get(side, {}) or layout.spare(side)]) == 2:
        for side in sides:  # Their scores and ratings are what the preference was made from.
            found = {role: name for role, name in groups.get(side, {}).items() if role in ("text", "lineage")}
            layout.models[side] = {"text": next(iter(layout.spare(side)), ""), **found}
    else:
        models = {m: parts for m, parts in groups.items() if "text" in parts and not names_a_fact(m)}
        is_plain = len(models) > 1 or any(names_a_model(m) or len(parts) > 1 for m, parts in models.items())
        layout.models = models if is_plain else {}
        mute = [m for m, parts in groups.items() if set(parts) == {"lineage"} and len(m) == 1]
        if mute and len(models) == 1 and any("lineage" in parts for parts in models.values()):
            layout.refuse(f"side {mute[0]} has a model and no reply", ("text", "NAME,NAME"))
        if bare:
            _bare_columns(layout)
    for role, name in own.items():
        part, _, model = role.partition(".")
        if model not in layout.models and part != "text":
            layout.refuse(f"no lineage is called {model}", (f"text.{model}", "NAME"))
        if part != "text":
            layout.models[model][part] = name
    _check_parts(layout)
    if layout.models and set(layout.models) != set(PREFERRED):
        flags = {side: layout.spare(f"winner_model_{fold(side)}", f"winner_{fold(side)}") for side in layout.models}
        if all(flags.values()):
            roles |= {f"winner.{side}": names[0] for side, names in flags.items()}
        elif not any("quality" in parts for parts in layout.models.values()):
            layout.take("winner", layout.spare(*USUAL_NAMES["winner"]))
    elif bare and not layout.models and "prompt" in roles:
        chats = [messages(value) for value in layout.table.values(roles["prompt"])]
        if chats and all(chat and len(chat) > 1 and chat[-1]["role"] == "assistant" for chat in chats):
            roles["text"] = roles.pop("prompt")


def _groups(names: list[str]) -> dict[str, dict[str, str]]:
    """Columns such as `llama` with `llama_correct`, or `response_a` with `model_a`, by model."""
    spelt = {fold(name): name for name in names}
    found = []
    for name in names:
        if (match := re.fullmatch(_MODEL_PART, name)) and not re.search(
            r"-(thinking|reasoning)$", name
        ):  # a model's name
            model, part = match["model"] or match["model2"], match["part"] or match["part2"]
            place, role = _ORDER.get(re.sub(r"[\W_]", "", part.lower()), (0, ""))
            found.append((place, role, spelt.setdefault(fold(model), model), name))
    groups: dict[str, dict[str, str]] = {model: {} for _, _, model, _ in found}
    for _, role, model, name in sorted(found):
        groups[model].setdefault(role, name)
    for model, parts in groups.items():
        if model in names:  # `model_a` is the name beside `model_a_response`, and otherwise the text.
            parts["lineage" if "text" in parts and fold(model).startswith("model_") else "text"] = model
    for model, parts in list(groups.items()):
        owner, _, score = model.rpartition("_")
        if set(parts) == {"score.score"} and "text" in groups.get(owner, {}):  # `llama_rm_score`
            is_metric = fold(f"{score}_score") in USUAL_NAMES["quality"]
            groups[owner].setdefault("quality" if is_metric else f"score.{score}", parts["score.score"])
    return groups


def _bare_columns(layout: Layout) -> None:
    table, models = layout.table, layout.models
    free = [name for name in layout.free() if not names_a_fact(name) and _holds_replies(layout, name)]
    has_suffixes = any(parts["text"] != model for model, parts in models.items())
    sure = [name for name in free if names_a_model(name) or (len(name) == 1 and not has_suffixes)]
    unsure = [] if has_suffixes else [name for name in free if name not in sure and not table.columns.is_known(name)]
    replies = [*sure, *(parts["text"] for parts in models.values())]
    if has_suffixes:
        sure = [name for name in sure if not any(fold(name).startswith(f"{fold(model)}_") for model in models)]
    peers = [*(replies or unsure), *([layout.roles["gold"]] if "gold" in layout.roles else [])]
    unsure = [name for name in unsure if _is_like(layout, name, [peer for peer in peers if peer != name][:8])]
    # Beside known models, another column is one too only if it is right on some questions and wrong on others.
    gold = layout.roles.get("gold")
    doubtful = [name for name in unsure if not (gold and 0.2 < _agreement(layout, name, gold) < 0.9)]
    if doubtful and len(replies) > 1:
        listed = ",".join(name for name in table.names if name in (*replies, *unsure))
        problem = f"column {doubtful[0]} could hold a model's replies, the gold answers or something else"
        layout.refuse(problem, ("text", listed), ("gold", doubtful[0]), ("ignore", ",".join(doubtful)))
    if len(models) + len(sure) + len(unsure) > 1:
        models |= {name: {"text": name} for name in (*sure, *unsure)}
        layout.models = dict(sorted(models.items(), key=lambda model: table.names.index(model[1]["text"])))


def _holds_replies(layout: Layout, name: str) -> bool:
    values = layout.table.values(name)
    is_flag = all(isinstance(value, bool) for value in values) and not names_a_model(name)
    return not is_flag and not any(
        isinstance(value, dict) and not {"content", "choices"} & set(value) for value in values
    )


def _agreement(layout: Layout, first: str, second: str) -> float:
    """The share of rows in which two columns end with the same word."""
    pairs = layout.table.pairs(first, second)
    return sum(words(one[-50:])[-1:] == words(other[-50:])[-1:] for one, other in pairs) / max(len(pairs), 1)


def _is_like(layout: Layout, name: str, peers: list[str]) -> bool:
    """Replies sometimes end as another model's do. Failing that, they are not numbers, and seldom repeat."""
    table = layout.table
    if any(_agreement(layout, name, peer) > 0.2 for peer in peers):
        return True
    values = table.values(name)
    if all(map(is_number, values)):
        return len(values) < 5 and any(mostly(map(is_number, table.values(peer))) for peer in peers)
    return 2 * len(set(map(str, values))) > len(values)


def _check_parts(layout: Layout) -> None:
    """A label that is a number but no verdict is a rating, and one that is neither is something else."""
    for role in ("correct", "quality"):
        having = [parts for parts in layout.models.values() if role in parts]
        values = [value for parts in having for value in layout.table.items(parts[role])]
        is_rating = role == "correct" and all(map(is_number, values)) and not all(map(is_label, values))
        if values and not mostly(is_number(value) or is_label(value) for value in values):
            for parts in having:
                del parts[role]
        elif is_rating and not any("correct" in fold(parts[role]) for parts in having):
            for parts in having:
                parts.setdefault("quality", parts.pop("correct"))
