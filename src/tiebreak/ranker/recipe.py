"""The settings of a fit, and the signals that they call for."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel, ConfigDict, NonNegativeInt, PositiveFloat, ValidationError

from tiebreak.errors import InputError
from tiebreak.options import Method, Reads, Tune
from tiebreak.ranker.presets import ENCODER, PRESETS, Preset
from tiebreak.records.record import explain
from tiebreak.signals.critic import Critic
from tiebreak.signals.probe import Backbone, Probe
from tiebreak.signals.registry import build
from tiebreak.signals.signal import Signal


class Recipe(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    method: Method = "light"
    backbone: str | None = None
    tune: Tune = "frozen"
    reads: Reads | None = None
    epochs: PositiveFloat = 2
    by_source: bool = False
    prices: Mapping[str, PositiveFloat] = {}
    seed: NonNegativeInt = 0
    without: tuple[str, ...] = ()
    """Signals to leave out, for an ablation."""

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Recipe":
        """From those of a command's options that belong to a recipe."""
        given = {name: value for name, value in options.items() if name in cls.model_fields and value is not None}
        if given.keys() & {"backbone", "reads"} or given.get("tune", "frozen") != "frozen":
            given.setdefault("method", "full")
        try:
            recipe = cls.model_validate(given)
        except ValidationError as error:
            raise InputError(explain(error).replace("field", "option", 1)) from None
        preset = recipe.preset
        if not preset.backbone and (recipe.backbone or recipe.tune != "frozen"):
            raise InputError(f"the {recipe.method} method has no neural model; use --method full or critic")
        if preset.reads == "prompt" and recipe.tune != "frozen":
            raise InputError("a router is a head on a frozen model; drop --tune")
        if recipe.reads and preset.reads != "ending":
            raise InputError("--reads belongs to the full method: a critic reads all of an answer, and a router none")
        return recipe

    @property
    def preset(self) -> Preset:
        return PRESETS[self.method]

    def free_signals(self, lineages: Sequence[str], columns: Sequence[str]) -> list[Signal]:
        names = [name for name in self.preset.signals if name not in self.without and (columns or name != "scores")]
        settings: dict[str, dict[str, Any]] = {
            "lineage": {"lineages": lineages},
            "scores": {"columns": columns},
            "wording": {"reply": self.preset.reads != "prompt", "prompt": "lineage" in names and len(lineages) > 1},
        }
        return [build(name, **settings.get(name, {})) for name in names]

    def backbone_signal(self) -> Backbone | None:
        """A critic comes back untrained."""
        preset = self.preset
        if not preset.backbone or "probe" in self.without:
            return None
        if self.tune != "frozen":
            reads = (self.reads or "whole") if preset.compares else preset.reads
            return Critic(self.backbone or ENCODER, lora=self.tune == "lora", reads=reads)
        loss = preset.reads != "prompt" and "loss" not in self.without
        return Probe(self.backbone or preset.backbone, loss, reads=self.reads or preset.reads)
