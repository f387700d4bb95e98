"""The settings of a fit."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, NonNegativeInt, PositiveFloat, ValidationError

from tiebreak.errors import InputError
from tiebreak.ranker.backbone import BackboneSettings, Tune
from tiebreak.ranker.design import Method
from tiebreak.records.record import explain

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
PROBE = "HuggingFaceTB/SmolLM2-135M-Instruct"


class Recipe(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    method: Method = "full"
    backbone: str | None = None
    tune: Tune = "frozen"
    reads: Literal["whole", "ending"] | None = None
    epochs: PositiveFloat = 2
    by_source: bool = False
    prices: Mapping[str, PositiveFloat] = {}
    pass_agreed: bool = True
    seed: NonNegativeInt = 0
    without: tuple[Literal["surface", "wording", "lineage", "agreement", "probe", "loss"], ...] = ()

    @classmethod
    def of(cls, **settings: Any) -> "Recipe":
        try:
            recipe = cls.model_validate({name: value for name, value in settings.items() if value is not None})
        except ValidationError as error:
            raise InputError(explain(error).replace("field", "option", 1)) from None
        if recipe.method == "light" and (recipe.backbone or recipe.tune != "frozen"):
            raise InputError("the light method has no neural model; use --method full or critic")
        if recipe.method == "router" and recipe.tune != "frozen":
            raise InputError("a router is a head on a frozen model; drop --tune")
        if recipe.method != "full" and recipe.reads:
            raise InputError("--reads belongs to the full method: a critic reads all of an answer, and a router none")
        return recipe

    def backbone_settings(self) -> BackboneSettings | None:
        if self.method == "light":
            return None
        is_probe = self.method == "full" and self.tune == "frozen"
        return BackboneSettings(
            model=self.backbone or (PROBE if is_probe else ENCODER),
            tune=self.tune,
            reads="prompt" if self.method == "router" else self.reads or ("ending" if is_probe else "whole"),
            loss=self.method != "router",
        )
