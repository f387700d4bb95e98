"""What the values of tables show: which rows answer one question, and which columns differ between them."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tiebreak.records.io.cells import identifier, is_missing, text_of
from tiebreak.records.io.columns import USUAL_NAMES, Columns, fold, named
from tiebreak.records.io.fragment import comparable
from tiebreak.records.io.rows import Row


def mostly(truths: Iterable[Any], share: float = 0.5) -> bool:
    found = list(truths)
    return sum(map(bool, found)) > share * len(found)


def words(value: Any) -> list[str]:
    return re.findall(r"\w+", text_of(value).casefold())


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

    @cached_property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for row in self.rows for name in row.data))

    @cached_property
    def chosen(self) -> dict[str, str]:
        return self.columns.chosen(self.names)

    def could_be(self, role: str) -> list[str]:
        """The user's column for a field, or else those that have a usual name for it."""
        free = [name for name in self.names if name not in self.chosen.values()]
        return [self.chosen[role]] if role in self.chosen else named(free, USUAL_NAMES[role])

    def values(self, name: str) -> list[Any]:
        return [value for row in self.rows if not is_missing(value := row.data.get(name))]

    def pairs(self, first: str, second: str) -> list[tuple[str, str]]:
        """The texts of two columns, from enough of the rows that have both."""
        rows = self.rows[:: len(self.rows) // 500 + 1]
        texts = ((text_of(row.data.get(first)).strip(), text_of(row.data.get(second)).strip()) for row in rows)
        return [(one.casefold(), other.casefold()) for one, other in texts if one and other]

    def is_within(self, part: str, whole: str, share: float = 0.5) -> bool:
        return mostly((one in other for one, other in self.pairs(part, whole)), share)


class Evidence:
    """The rows of all tables, grouped by the first id or prompt column that several lineages share."""

    def __init__(self, tables: list[Table]) -> None:
        self.tables = tables
        self.role, self.key = "", dict[Table, str]()
        self.groups: list[list[tuple[Table, Row]]] = []
        roles = [role for role in ("id", "prompt") if tables and all(table.could_be(role) for table in tables)]
        for role in roles:
            options = {table: table.could_be(role) for table in tables}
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

    @cached_property
    def _lineage_columns(self) -> dict[Table, list[str]]:
        return {t: t.could_be("lineage") or named(t.names, ["generator", "system", "engine"]) for t in self.tables}

    def by_lineage(self, group: list[tuple[Table, Row]]) -> list[list[Row]]:
        rows = defaultdict(list)
        for table, row in group:
            names = self._lineage_columns[table]
            rows[str(row.data.get(names[0])) if names else table.lineage].append(row)
        return list(rows.values())

    def variety(self, name: str) -> list[int]:
        """For each question that has this column in several rows, the number of different values there."""
        spelt = {table: found[0] for table in self.tables if (found := named(table.names, [fold(name)]))}
        found_values = ([row.data.get(spelt[table]) for table, row in group if table in spelt] for group in self.groups)
        texts = ([str(value).strip() for value in values if not is_missing(value)] for values in found_values)
        return [len(set(values)) for values in texts if len(values) > 1]

    def differs(self, name: str) -> bool | None:
        """Whether a column ever differs between the answers to one question. None if no question has two."""
        variety = self.variety(name)
        return max(variety) > 1 if variety else None
