"""The options that several commands share, each stated once for the library, the command line, the server and gates."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict

CacheLike = str | Path | bool | None
"""A folder; None or True for the default one; False for no cache."""
Method = Literal["light", "full", "critic", "router"]
Tune = Literal["frozen", "lora", "whole"]
Reads = Literal["whole", "ending"]
Form = Literal["text", "number", "count", "switch", "either", "names", "repeated", "prices", "pairs", "file", "cache"]


@dataclass(frozen=True)
class Flag:
    """What an option means, and how it is written where only text and numbers can be."""

    metavar: str | None
    help: str
    form: Form = "text"
    choices: Any = None
    name: str | None = None
    """Its name on the command line, where that is not its own."""


class FileText(str):
    """An option's text that remembers the file it was read from."""

    path: str


class Reading(TypedDict, total=False):
    """What counts as a reply's answer."""

    field: Annotated[str | None, Flag("PATH", "The answer is this field of a JSON reply, as in label or items.0.id.")]
    key: Annotated[
        str | Callable[[str], Any] | None,
        Flag("MODULE:FUNCTION", "Your function from a reply's text to its answer, or to None if it gives none."),
    ]


class Evidence(TypedDict, total=False):
    """What scores the candidates."""

    by: Annotated[
        str | Sequence[str] | None,
        Flag("SCORE", "Take the highest of this score. A,B or 'all' combines several; -A takes the lowest.", "names"),
    ]
    reward: Annotated[Any, Flag("MODEL", "A reward model, here or on vLLM or SGLang.")]
    judge: Annotated[Any, Flag("MODEL", "A frozen model that judges each candidate, by log-odds or in writing.")]
    pairwise: Annotated[Any, Flag("MODEL", "A model that compares two answers at a time, in both orders.")]
    template: Annotated[
        str | None,
        Flag("FILE", "The judge's question, with {prompt}, {candidate}, {right}, {wrong} and maybe {draft}.", "file"),
    ]
    signal: Annotated[
        Any,
        Flag(
            "MODULE:NAME",
            "Your own evidence: a function of the prompt and the texts, or a Signal class. Repeatable.",
            "repeated",
        ),
    ]
    cache: Annotated[
        CacheLike, Flag("DIR", "Where model results are kept; 'off' for nowhere. Else ~/.cache/tiebreak.", "cache")
    ]


class Defaults(TypedDict, total=False):
    """What is kept when there is no reason to choose."""

    default: Annotated[
        str | None, Flag("LINEAGE", "Kept when evidence is thin. Else the strongest in training, or the row's first.")
    ]
    pass_agreed: Annotated[
        bool | None,
        Flag(None, "Whether rows with one final answer skip scoring. They do by default, except under --by.", "either"),
    ]


class Reviewing(TypedDict, total=False):
    """Which picks to doubt."""

    min_accuracy: Annotated[
        float | None,
        Flag("X", "Set needs_review on doubtful picks, so that the rest are right at least this often.", "number"),
    ]


class Choosing(Reading, Evidence, Defaults, Reviewing, total=False):
    """All that decides a pick, apart from a fitted selector."""

    margin: Annotated[
        float | None, Flag("X", "The lead needed to leave the default; 1 for --judge, and otherwise 0.", "number")
    ]
    rename: Annotated[
        Mapping[str, str] | None,
        Flag("NEW=OLD", "This lineage is the model that the selector knows by another name. Repeatable.", "pairs"),
    ]


class Picking(Choosing, total=False):
    """The options of `select` and `serve`."""

    explain: Annotated[bool | None, Flag(None, "Add `why` to each pick: the evidence that moved it most.", "switch")]


class Training(TypedDict, total=False):
    """How a selector is fitted."""

    method: Annotated[
        Method | None,
        Flag(
            None,
            "light, the default: lineage, agreement, surface and scores, in seconds. full: those and a small model's "
            "reading. critic: a model alone reads the prompt, the draft and one answer. router: the prompt alone.",
            choices=Method,
        ),
    ]
    scores: Annotated[
        Sequence[str] | None, Flag("A,B", "Use only these score columns, even if one looks like a leak.", "names")
    ]
    backbone: Annotated[str | None, Flag("MODEL", "The encoder or causal model that reads the answers.")]
    tune: Annotated[Tune | None, Flag(None, "How the backbone is trained; frozen unless told.", choices=Tune)]
    reads: Annotated[Reads | None, Flag(None, "How much of each answer the full method's probe reads.", choices=Reads)]
    epochs: Annotated[float | None, Flag("X", "Passes over the questions when tuning; 2 unless told.", "number")]
    by_source: Annotated[bool | None, Flag(None, "Keep each source on one side of every split.", "switch")]
    prices: Annotated[
        Mapping[str, float] | None,
        Flag("LINEAGE=X", "The cost of one call; 1 unless told. Repeatable.", "prices", name="price"),
    ]
    seed: Annotated[int | None, Flag("N", "Seeds every random choice; 0 unless told.", "count")]


class Fitting(Training, Reading, Evidence, Defaults, Reviewing, total=False):
    """The options of `fit`."""


class Evaluating(Training, Choosing, total=False):
    """The options of `evaluate`."""


def flags(group: type) -> dict[str, Flag]:
    return {name: annotation.__metadata__[0] for name, annotation in group.__annotations__.items()}


def among(group: type, options: Mapping[str, Any]) -> Any:
    """The options that belong to a group and were given."""
    return {name: value for name, value in options.items() if name in group.__annotations__ and value is not None}


def checked(group: type, options: Mapping[str, Any]) -> Any:
    """The options that were given, all of which must belong to the group."""
    if unknown := [name for name in options if name not in group.__annotations__]:
        raise TypeError(f"there is no option called {unknown[0]!r}; the options are {', '.join(group.__annotations__)}")
    return among(group, options)
