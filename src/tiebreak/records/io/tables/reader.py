"""Applies a table's layout to its rows."""

import json
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

from tiebreak.errors import InputError
from tiebreak.records.digest import digest
from tiebreak.records.io import cells
from tiebreak.records.io.columns import CANDIDATE_ROLES, INDEX, PROMPT_PARTS, fold
from tiebreak.records.io.fragment import Fragment, comparable
from tiebreak.records.io.logs.chat import reply_fields
from tiebreak.records.io.rows import Cell, LocalCell, Row
from tiebreak.records.io.tables.layout import Layout
from tiebreak.records.io.tables.preferences import qualities, split_conversations, split_transcripts
from tiebreak.records.io.tables.wide import PREFERRED
from tiebreak.records.io.tabular import LONGEST_EXCEL_CELL
from tiebreak.records.record import Candidate, Record, parse_label

_FIELDS = {*Record.model_fields, *Candidate.model_fields}
_TOTAL = re.compile(r"((grand )?totals?|sum|average|mean|overall|accuracy):?", re.I)
_NESTED = {"tests", "tools", "response_format", "tool_calls", "scores", "options", "context"}


class TableReader:
    def __init__(self, layout: Layout) -> None:
        self.layout, self.table = layout, layout.table
        own = {r: n for r, n in layout.roles.items() if r in CANDIDATE_ROLES or r.startswith("score.")}
        self.answers = layout.models or ({"": own} if "text" in own else {})
        self.question = {
            r: n for r, n in layout.roles.items() if r not in own and not r.startswith(("ignore.", "winner"))
        }
        self.is_ranked = set(layout.models) == set(PREFERRED)
        self.is_comparison = self.is_ranked or any(role.startswith("winner") for role in layout.roles)
        kept = [*layout.unused(), *(name for role, name in self.question.items() if role.startswith(PROMPT_PARTS))]
        self.extras = {
            name: f"{name}_column" if name in _FIELDS else name for name in kept if not INDEX.fullmatch(fold(name))
        }
        self.spellings: dict[str, str] = {}

    def _values(self, *roles: str) -> list[Any]:
        pairs = (pair for part in (self.question, *self.answers.values()) for pair in part.items())
        return [value for role, name in pairs if role.startswith(roles) for value in self.table.values(name)]

    @cached_property
    def decimal_comma(self) -> bool | None:
        for values in (self._values("gold", "quality", "score."), self._values("text")):
            if (known := cells.uses_decimal_comma(values)) is not None:
                return known
        return None

    @cached_property
    def quoted(self) -> set[str]:
        """What replies write with a comma, such as the list 1,2, is no spreadsheet's spelling of a number."""
        texts = (value for value in self._values("text") if isinstance(value, str) and not cells.is_number(value))
        return {found for text in texts for found in re.findall(r"(?<!\d)\d++,\d+", text)}

    @cached_property
    def lists(self) -> set[str]:
        """The columns whose cells spell lists. A reply or a gold answer that merely looks like one stays text."""

        def spells_lists(name: str, length: int | None = None) -> bool:
            values = (cells.nested(value) if isinstance(value, Cell) else value for value in self.table.values(name))
            return all(
                isinstance(value, list)
                and length in (None, len(value))
                and all(isinstance(i, str | None) for i in value)
                for value in values
            )

        found, texts = set(), [roles["text"] for roles in self.answers.values()]
        prompt, gold = self.question.get("prompt"), self.question.get("gold")
        if self.is_comparison and prompt and spells_lists(prompt):  # a list of turns
            found |= {prompt, *texts}
        for roles in self.answers.values():
            labels = self.table.values(roles.get("correct", ""))
            is_many = fold(roles["text"]).endswith("s") or any(str(label).startswith("[") for label in labels)
            if spells_lists(roles["text"], None if is_many else 1) and (is_many or not (gold and spells_lists(gold))):
                found.add(roles["text"])
        replies = (str(value) for name in texts if name not in found for value in self.table.values(name))
        if gold and spells_lists(gold) and not any("['" in reply or '["' in reply for reply in replies):
            found.add(gold)
        return found

    @cached_property
    def gold_is_index(self) -> bool:
        """The gold answers count the options from 0, and the replies do not."""
        if not (gold := self.question.get("gold")) or not (options := self.question.get("options")):
            return False
        golds = [cells.text_of(cells.identifier(value)) for value in self.table.values(gold)]
        replies = self._values("text")
        are_places = "0" in golds and all(re.fullmatch(r"1?[0-9]", gold) for gold in golds)
        return (
            are_places
            and not self.table.is_within(gold, options, 0.9)
            and not cells.mostly(map(cells.is_number, replies))
        )

    def fragments(self) -> Iterator[Fragment]:
        roles, asked = self.layout.roles, set[str]()
        last = self.table.rows[-1]
        first_cell = next((value for value in last.data.values() if value != ""), None)
        if isinstance(first_cell, Cell) and _TOTAL.fullmatch(first_cell.strip()):
            raise InputError(f"{last.where}: a row of totals, called {first_cell.strip()}, is no question; remove it")
        for row in self.table.rows:
            question = {role: self._value(row, role, name) for role, name in self.question.items()}
            question = {role: value for role, value in question.items() if value is not None}
            candidates = self._candidates(row, question)
            if (
                "prompt" not in question
                and (self.is_ranked or "prompt" in roles)
                and str(question.get("id")) not in asked
            ):
                name = roles.get("prompt", "prompt")
                raise InputError(f"{row.where}: field {name} is empty; give the question, or remove the row")
            asked.update([str(question["id"])] if "id" in question else [])
            parts = {role: question.pop(role) for role in PROMPT_PARTS if role in question}
            if options := {role[-1]: question.pop(role) for role in list(question) if role.startswith("options.")}:
                parts["options"] = options
            if self.gold_is_index and "gold" in question:
                question["gold"] = chr(ord("A") + int(cells.text_of(cells.identifier(question["gold"]))))
            extras = {
                kept: None if value != value else str(value) if isinstance(value, Cell) else value
                for name, kept in self.extras.items()
                if (value := row.data.get(name)) is not None
            }
            if self.layout.models or not self.answers:
                question, extras = question | extras, {}
            are_samples = "sample" in roles or self.table.has_samples
            repeats: Any = "apart" if self.is_comparison else "samples" if are_samples else None
            yield Fragment(row.where, question, candidates, repeats, extras, parts)

    def _candidates(self, row: Row, question: dict[str, Any]) -> list[dict[str, Any]]:
        replies = [self._cell(row, roles["text"]) for roles in self.answers.values()]
        start, replies = split_conversations(replies)
        if start is None and self.is_ranked and "prompt" not in self.question:
            start, replies = split_transcripts([cells.text_of(reply) for reply in replies])
        if start and ("prompt" not in question or len(start) > 1):
            question["prompt"] = start
        sides = {
            side: list(self._answers(row, side, roles, reply))
            for (side, roles), reply in zip(self.answers.items(), replies, strict=True)
        }
        for side, quality in self._preference(row, sides).items():
            for candidate in sides[side]:
                candidate["quality"] = quality
        candidates = [candidate for answers in sides.values() for candidate in answers]
        if self.is_ranked:  # Neither a name nor a place may tell a selector which one was chosen.
            candidates.sort(
                key=lambda candidate: digest(comparable(question.get("prompt")), comparable(candidate["text"]))
            )
        return candidates

    def _preference(self, row: Row, sides: dict[str, list[dict[str, Any]]]) -> dict[str, float]:
        roles = self.layout.roles
        if self.is_ranked or not self.is_comparison:
            return PREFERRED if self.is_ranked else {}
        if "winner" not in roles:
            won = [side for side in sides if self._value(row, "correct", roles[f"winner.{side}"])]
            return {side: float(side in won) if len(won) == 1 else 0.5 for side in sides}
        if cells.is_missing(winner := row.data.get(roles["winner"])):
            return {}
        try:
            return qualities(winner, {side: found[0]["lineage"] if found else side for side, found in sides.items()})
        except ValueError as error:
            name = roles["winner"]
            raise InputError(f"{row.where}: field {name}: {error}, or use --column ignore={name}") from None

    def _answers(self, row: Row, side: str, roles: dict[str, str], reply: Any) -> Iterator[dict[str, Any]]:
        if not side and roles["text"] not in row.data and "tool_calls" not in roles:
            raise InputError(f"{row.where}: field {roles['text']} is missing; add it")
        is_many = isinstance(reply, list) and not any(isinstance(part, dict) and "type" in part for part in reply)
        replies = reply if is_many else [reply]
        if is_many and self.is_comparison:  # one reply for each turn
            replies = ["\n\n".join(map(cells.text_of, replies))]
        for place, reply in enumerate(replies):
            candidate = {"lineage": self.table.lineage if self.is_ranked else side or self.table.lineage}
            candidate |= self._reply(reply)
            for role, name in roles.items():
                if role in ("text", "sample"):
                    continue
                value = row.data.get(name) if role == "reasoning" else cells.nested(row.data.get(name))
                if isinstance(value, list) and role != "tool_calls" and len(value) == len(replies):
                    value = value[place]
                elif role in ("correct", "quality") and not cells.is_missing(value) and len(replies) > 1:
                    raise InputError(f"{row.where}: field {name}: one label for {len(replies)} answers; give a list")
                self._set(candidate, row.where, role, name, value)
            is_expected = not side or self.is_comparison
            if is_expected or not cells.is_missing(reply) or {"correct", "quality", "tool_calls"} & set(candidate):
                yield candidate

    def _reply(self, reply: Any) -> dict[str, Any]:
        if not isinstance(reply, dict):
            is_cut = isinstance(reply, Cell) and len(reply) == LONGEST_EXCEL_CELL
            return {"text": cells.text_of(self._as_number(reply))} | ({"finish_reason": "length"} if is_cut else {})
        with suppress(LookupError, TypeError, AttributeError):
            return {key: value for key, value in reply_fields(reply).items() if value is not None}
        return {"text": json.dumps(reply, ensure_ascii=False)}  # A structured output that was stored parsed.

    def _set(self, candidate: dict[str, Any], where: str, role: str, name: str, value: Any) -> None:
        role = "score.score" if role == "scores" and not isinstance(value, dict) else role
        value = self._converted(where, role, name, value)
        if role == "lineage":
            if value is None:
                raise InputError(f"{where}: field {name} is empty; name the model, or remove the row")
            value = unicodedata.normalize("NFC", cells.text_of(value)).strip()
            first = self.spellings.setdefault(unicodedata.normalize("NFKC", value).casefold().rstrip("."), value)
            if first != value:
                raise InputError(f"{where}: field {name}: {value!r} is also spelt {first!r}; use one spelling")
        if value is not None and role.startswith("score."):
            candidate["scores"] = candidate.get("scores", {}) | {role.removeprefix("score."): value}
        elif value is not None:
            candidate[role] = value

    def _cell(self, row: Row, name: str) -> Any:
        value = row.data.get(name)
        return cells.nested(value) if name in self.lists else value

    def _value(self, row: Row, role: str, name: str) -> Any:
        return self._converted(row.where, role, name, self._cell(row, name))

    def _as_number(self, value: Any) -> Any:
        """An answer that a spreadsheet held as a number, and wrote with its own decimal sign."""
        is_local = isinstance(value, LocalCell) and self.decimal_comma and value.strip("-− ") not in self.quoted
        return cells.with_decimal_point(value) if is_local else value

    def _converted(self, where: str, role: str, name: str, value: Any) -> Any:
        if cells.is_missing(value):
            return None
        try:
            if role == "correct":
                return parse_label(value)
            if role == "quality" or role.startswith("score."):
                return cells.number(value, self.decimal_comma)
        except ValueError as error:
            raise InputError(f"{where}: field {name}: {error}") from None
        if role == "gold" and isinstance(value, dict) and "answer_start" in value:  # as SQuAD gives it
            return value.get("text")
        if role == "id":
            return cells.identifier(value)
        if role == "prompt" and (chat := cells.messages(value)):
            return chat
        if role == "prompt" and isinstance(value, list) and value and all(isinstance(turn, str) for turn in value):
            return "\n\n".join(value)
        if role in ("prompt", "draft") and isinstance(value, int | float):
            return cells.text_of(value)
        if role in _NESTED and (
            isinstance(value, Cell) or role in ("tools", "response_format", "tool_calls", "options")
        ):
            parsed = cells.nested(value)
            value = value if role in ("tests", "context") and not isinstance(parsed, list) else parsed
        if not isinstance(value, Cell):
            return value
        is_name = role in ("source", "domain", "assessor", "finish_reason")
        return value.strip() if is_name else str(self._as_number(value) if role == "gold" else value)
