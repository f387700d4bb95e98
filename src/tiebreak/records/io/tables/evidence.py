"""What the values of tables show: which rows answer one question, and which columns differ between them."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from tiebreak.errors import InputError
from tiebreak.records.io.cells import identifier, is_label, is_missing, mostly, nested, text_of
from tiebreak.records.io.columns import USUAL_NAMES, Columns, fold, named, names_a_model
from tiebreak.records.io.fragment import comparable
from tiebreak.records.io.rows import Row
from tiebreak.records.record import MISSING_WORDS

MOST_COLUMNS = 4096
ENOUGH = 10
"""So many questions on which all models agree are no coincidence."""
_OTHER_PROMPTS = ["text", "source_text", "src", "source", "sentence", "review", *USUAL_NAMES["context"]]


@dataclass(eq=False)
class Table:
    label: str
    """The file, for messages."""
    rows: list[Row]
    lineage: str
    """Whose answers these are, unless a column says."""
    is_named: bool
    """The user gave `NAME=FILE`."""
    columns: Columns
    has_samples: bool = False
    _values: dict[str, list[Any]] = field(default_factory=dict)

    @cached_property
    def names(self) -> list[str]:
        names = list(dict.fromkeys(name for row in self.rows for name in row.data))
        if len(names) > MOST_COLUMNS:
            raise InputError(f"{self.label}: has more than {MOST_COLUMNS:,} columns; write one row for each answer")
        return names

    @cached_property
    def chosen(self) -> dict[str, str]:
        return self.columns.chosen(self.names)

    def could_be(self, role: str) -> list[str]:
        """The user's column for a field, or else those that have a usual name for it."""
        free = [name for name in self.names if name not in self.chosen.values()]
        return [self.chosen[role]] if role in self.chosen else named(free, USUAL_NAMES[role])

    def values(self, name: str) -> list[Any]:
        if name not in self._values:
            self._values[name] = [value for row in self.rows if not is_missing(value := row.data.get(name))]
        return self._values[name]

    def items(self, name: str) -> list[Any]:
        """The values of a column of labels or numbers, where a row with several answers has a list of them."""
        items = (item for v in map(nested, self.values(name)) for item in (v if isinstance(v, list) else [v]))
        return [item for item in items if str(item).strip().lower() not in MISSING_WORDS]

    def has_verdicts(self, name: str) -> bool:
        return bool(items := self.items(name)) and all(map(is_label, items))

    def names_several(self, name: str) -> bool:
        values = set(map(str, self.values(name)))
        return len(values) > 1 and all(len(value.split()) < 4 for value in values)

    @cached_property
    def lineage_columns(self) -> list[str]:
        free = [name for name in self.names if name not in self.chosen.values()]
        names = self.could_be("lineage") or list(
            filter(self.names_several, named(free, ["generator", "system", "engine"]))
        )
        is_renamed = names and self.is_named and len(set(map(str, self.values(names[0])))) == 1
        return [] if is_renamed else names

    def other_prompts(self) -> list[str]:
        """Where no column is called a prompt: the text that was classified, translated or summarised."""
        free = [name for name in self.names if name not in self.chosen.values()]
        has_replies = len(self.could_be("text")) > 1 or "text" in self.chosen or sum(map(names_a_model, free)) > 1
        ids = {str(value) for name in self.could_be("id")[:1] for value in self.values(name)}
        for name in named(free, _OTHER_PROMPTS):
            texts = set(map(str, self.values(name)))
            is_dataset = fold(name) == "source" and not mostly(len(text) > 15 or " " in text for text in texts)
            if not is_dataset and (fold(name) != "text" or has_replies) and len(texts) >= min(len(ids), ENOUGH):
                return [name]
        return []

    def pairs(self, first: str, second: str) -> list[tuple[str, str]]:
        """The texts of two columns, from enough of the rows that have both."""
        rows = self.rows[:: len(self.rows) // 500 + 1]
        texts = ((text_of(row.data.get(first)).strip(), text_of(row.data.get(second)).strip()) for row in rows)
        return [(one.casefold(), other.casefold()) for one, other in texts if one and other]

    def is_copy(self, first: str, second: str) -> bool:
        return bool(pairs := self.pairs(first, second)) and all(one == other for one, other in pairs)

    def is_within(self, part: str, whole: str, share: float = 0.5) -> bool:
        return mostly((one in other for one, other in self.pairs(part, whole)), share)


class Evidence:
    """The rows of all tables, grouped by the first id or prompt column that several lineages share."""

    def __init__(self, tables: list[Table]) -> None:
        self.tables = tables
        self.role, self.key = "", dict[Table, str]()
        self.groups: list[list[tuple[Table, Row]]] = []
        self._variety: dict[str, list[int]] = {}
        self.prompts = {table: table.could_be("prompt") for table in tables}
        if not any(self.prompts.values()):
            self.prompts = {table: table.other_prompts() for table in tables}
        for role, options in (("id", {table: table.could_be("id") for table in tables}), ("prompt", self.prompts)):
            if not tables or not all(options.values()):
                continue
            for rank in range(max(map(len, options.values()))):
                key = {table: names[min(rank, len(names) - 1)] for table, names in options.items()}
                if rank and any(fold(name) in ("task", "session_id") for name in key.values()):
                    continue
                groups = self._grouped(role, key)
                is_shared = mostly(len(self.by_lineage(group)) > 1 for group in groups)
                if is_shared or not self.key:
                    self.role, self.key, self.groups = role, key, groups
                if is_shared or role in tables[0].columns.mapping:
                    return

    def _grouped(self, role: str, key: dict[Table, str]) -> list[list[tuple[Table, Row]]]:
        groups = defaultdict(list)
        for table, name in key.items():
            parts = [*table.could_be("input"), *named(table.names, ["input", "options", "choices"])]
            for row in table.rows:
                values = [identifier(row.data.get(name))] if role == "id" else map(row.data.get, [name, *parts])
                groups[tuple(comparable(value) for value in values if not is_missing(value))].append((table, row))
        return list(groups.values())

    def by_lineage(self, group: list[tuple[Table, Row]]) -> list[list[Row]]:
        rows = defaultdict(list)
        for table, row in group:
            names = table.lineage_columns
            rows[str(row.data.get(names[0])) if names else table.lineage].append(row)
        return list(rows.values())

    def variety(self, name: str) -> list[int]:
        """For each question that has this column in several rows, the number of different values there."""
        if (folded := fold(name)) not in self._variety:
            spelt = {table: found[0] for table in self.tables if (found := named(table.names, [folded]))}
            groups = ([row.data.get(spelt[table]) for table, row in group if table in spelt] for group in self.groups)
            texts = ([str(value).strip() for value in values if not is_missing(value)] for values in groups)
            self._variety[folded] = [len(set(values)) for values in texts if len(values) > 1]
        return self._variety[folded]

    def differs(self, name: str) -> bool | None:
        """Whether a column ever differs between the answers to one question. None if no question has two."""
        variety = self.variety(name)
        return max(variety) > 1 if variety else None
