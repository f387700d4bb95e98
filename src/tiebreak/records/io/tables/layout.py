"""Which column of a table is which field."""

import shlex
from dataclasses import dataclass, field
from typing import NoReturn

from tiebreak.errors import InputError
from tiebreak.records.io.cells import messages
from tiebreak.records.io.columns import named
from tiebreak.records.io.tables.evidence import Evidence, Table


@dataclass(eq=False)
class Layout:
    table: Table
    evidence: Evidence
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
        """The first of these columns, unless the field has one already."""
        if names:
            self.roles.setdefault(role, names[0])

    def check_complete(self) -> None:
        among = ", ".join(self.table.names[:12])
        replies = [roles["text"] for roles in (self.roles, *self.models.values()) if "text" in roles]
        are_conversations = any(messages(value) for name in replies for value in self.table.values(name)[:1])
        if not {"prompt", "id"} & set(self.roles) and not are_conversations and "chosen" not in self.models:
            self.refuse(f"field prompt is missing among {among}", ("prompt", "NAME"))
        if "lineage" in self.roles and "text" not in self.roles:
            self.refuse(f"field text is missing among {among}", ("text", "NAME"))

    def refuse(self, problem: str, *choices: tuple[str, str]) -> NoReturn:
        options = " or ".join(f"--column {shlex.quote(f'{role}={name}')}" for role, name in choices)
        raise InputError(f"{self.table.label}: {problem}; use {options}")

    def __str__(self) -> str:
        def listed(roles: dict[str, str]) -> str:
            used = ((role, name) for role, name in roles.items() if not role.startswith("ignore."))
            return ", ".join(name if name == role else f"{name} as {role}" for role, name in used)

        models = [
            model if roles == {"text": model} else f"{model} ({listed(roles)})" for model, roles in self.models.items()
        ]
        lists = {"lineages": models, "not used": self.unused()}
        parts = [listed(self.roles), *(f"{title}: {', '.join(names)}" for title, names in lists.items() if names)]
        return "; ".join(filter(None, parts))
