"""A protocol's TOML file."""

import tomllib
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, ValidationError, model_validator

from tiebreak.errors import InputError
from tiebreak.options import Choosing, flags
from tiebreak.ranker.recipe import Recipe
from tiebreak.records.io.reading import PathLike
from tiebreak.records.record import explain

Name = Annotated[str, Field(pattern=r"^\w[\w.-]*$")]
Measure = Literal[
    "questions", "solved", "accuracy", "gain", "gain_low", "macro", "macro_gain", "domains_improved",
    "worst_domain_loss", "disagreements_solved", "disagreement_accuracy", "calibration_error", "brier",
    "left_default", "too_long", "errors", "gain_surviving", "mean_gain", "mean_gain_low", "win_rate",
]  # fmt: skip
_NOT_PER_SELECTOR = ("default", "cache")
BUILT_IN_RIVALS = ("strongest", "vote", "random")


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Condition(_Table):
    measure: Measure
    at_least: float | None = None
    at_most: float | None = None
    of: int | None = None
    """How many rows the count is out of. A board of another size is refused."""
    where: dict[str, Any] = {}
    against: str = "strongest"

    @model_validator(mode="after")
    def _has_one_bound(self) -> Self:
        if (self.at_least is None) == (self.at_most is None):
            raise ValueError("give either at_least or at_most")
        return self


class Chooser(_Table):
    """A signal such as a judge, a lowest-loss rival, a saved selector, a recipe to train, or with none of those a vote.

    Its other keys are the options of `select`.
    """

    model_config = ConfigDict(extra="allow", frozen=True)

    judge: str | None = None
    margin: NonNegativeFloat | None = None
    template: str | None = None
    loss: str | None = None
    path: str | None = None
    train: str | None = None
    recipe: dict[str, Any] = {}
    scores: list[str] | None = None
    pass_agreed: bool | None = None

    @model_validator(mode="after")
    def _is_one_thing(self) -> Self:
        if sum(value is not None for value in (self.loss, self.path, self.train)) > 1 or (self.loss and self.judge):
            raise ValueError("give only one of loss, path and train, and no judge beside loss")
        if unknown := [key for key in self.model_extra or () if key not in flags(Choosing) or key in _NOT_PER_SELECTOR]:
            raise ValueError(f"there is no key called {unknown[0]}; check its spelling")
        if unknown := [key for key in self.recipe if key not in (*Recipe.model_fields, "pass_agreed")]:
            raise ValueError(f"a recipe has no key called {unknown[0]}; check its spelling")
        if self.recipe and not self.train:
            raise ValueError("a recipe needs train, the file to fit it on")
        Recipe.of(self.options())
        return self

    def options(self) -> dict[str, Any]:
        """As the library takes them, except that paths are still relative to the protocol."""
        # What a frozen protocol means cannot follow the default of `fit`.
        recipe = {"method": "full", **self.recipe} if self.train else {}
        return self.model_dump(exclude={"loss", "path", "train", "recipe"}, exclude_none=True) | recipe


class Stage(_Table):
    name: Name
    data: str
    """The part without labels, as `gate seal` wrote it."""
    selector: str
    rivals: list[str] = []
    causality: bool = False
    conditions: list[Condition] = Field(min_length=1)


class Protocol(_Table):
    format_version: Literal[1] = 1
    name: Name
    lineages: list[str] = Field(min_length=1)
    default: str
    disagreement: Literal["outcomes", "texts"] = "outcomes"
    seed: int = Field(0, ge=0)
    selectors: dict[Name, Chooser]
    stages: list[Stage] = Field(min_length=1)

    @model_validator(mode="after")
    def _names_resolve(self) -> Self:
        if self.default not in self.lineages:
            raise ValueError(f"the default {self.default!r} is not among the lineages")
        if len({stage.name for stage in self.stages}) < len(self.stages):
            raise ValueError("two stages have the same name")
        for stage in self.stages:
            if unknown := [name for name in (stage.selector, *stage.rivals) if name not in self.selectors]:
                raise ValueError(f"stage {stage.name} uses {unknown[0]!r}, which is not under [selectors]")
            known, chooser = (*BUILT_IN_RIVALS, *self.lineages, *stage.rivals), self.selectors[stage.selector]
            for condition in stage.conditions:
                if condition.against not in known:
                    raise ValueError(f"stage {stage.name}: against must be one of {', '.join(known)}")
                if condition.measure == "gain_surviving" and not stage.causality:
                    raise ValueError(f"stage {stage.name}: gain_surviving needs causality = true")
                if condition.measure in ("calibration_error", "brier") and not (chooser.path or chooser.train):
                    raise ValueError(f"stage {stage.name}: only a fitted selector has a {condition.measure}")
        return self


def read_protocol(path: PathLike) -> Protocol:
    try:
        return Protocol.model_validate(tomllib.loads(Path(path).read_text(encoding="utf-8-sig")))
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error)}") from None
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: {error}; give a protocol's TOML file, as `tiebreak gate template` prints") from None


def template(name: str) -> str:
    """Give a protocol to start from.

    Args:
        name: "ship", "wtv1" or "cvg1".

    Returns:
        Its TOML text.
    """
    return (files(__package__) / "templates" / f"{name}.toml").read_text(encoding="utf-8")
