"""What a table's column names mean."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

from tiebreak.errors import InputError

# The first name that a table has wins.
USUAL_NAMES = {
    role: names.split()
    for role, names in {
        "id": "id question_id qid task_id problem_id prompt_id item_id example_id custom_id doc_id session_id uid",
        "prompt": "prompt question problem instruction query input messages question_text task",
        "draft": "draft",
        "source": "source dataset benchmark",
        "domain": "domain category subject topic",
        "assessor": "assessor",
        "gold": "gold gold_answer reference reference_answer ground_truth target expected expected_answer "
        "expected_output correct_answer true_answer",
        "tests": "tests test_list",
        "preamble": "preamble",
        "lineage": "lineage model model_name model_id llm",
        "text": "response output completion model_output model_outputs model_response generation generated_text "
        "model_answer responses outputs completions generations reply candidate text prediction",
        "correct": "correct is_correct passed pass success exact_match label",
        "finish_reason": "finish_reason stop_reason",
        "tool_calls": "tool_calls",
        "scores": "scores",
        "sample": "sample sample_index sample_idx sample_id epoch run attempt trial seed",
    }.items()
}
CANDIDATE_ROLES = ("lineage", "text", "correct", "finish_reason", "tool_calls", "scores", "sample")
NEVER_A_MODEL = re.compile(
    r"answer|solution|options|choices|index|idx|row|notes?|comments?|remarks?|status|explanation|rationale|author|url|split|level|difficulty|type|tags?|date|time|"
    r"language|context|metadata|generation_errors|generation|total|unnamed_?\d*"
)
_KNOWN = {name for names in USUAL_NAMES.values() for name in names} | {"answer"}


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """`Model Name`, `modelName` and `model_name` are one name."""
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)).strip("_").lower()


class Columns:
    """The usual names, and the user's own as `{role: column}`. A role may also be `score.NAME`."""

    def __init__(self, mapping: Mapping[str, str] | None = None) -> None:
        self.mapping = dict(mapping or {})
        self.used: set[str] = set()
        for role in self.mapping:
            if role not in USUAL_NAMES and not role.startswith("score."):
                raise InputError(f"--column {role}=…: no such field; use one of {', '.join(USUAL_NAMES)}, score.NAME")

    def is_known(self, name: str) -> bool:
        return fold(name) in _KNOWN or fold(name) in map(fold, self.mapping.values())

    def roles(self, names: Iterable[str], among: Iterable[str] = USUAL_NAMES) -> dict[str, str]:
        """The column that plays each role."""
        free = {fold(name): name for name in reversed(list(names))}
        roles = {role: free.pop(fold(name)) for role, name in self.mapping.items() if fold(name) in free}
        self.used |= set(roles)
        for role in among:
            usual = [name for name in USUAL_NAMES[role] if name in free]
            if usual and role not in roles:
                roles[role] = free.pop(usual[0])
        return roles

    def check_all_used(self) -> None:
        for role, name in self.mapping.items():
            if role not in self.used:
                raise InputError(f"--column {role}={name}: no input has a column called {name!r}; check its spelling")
