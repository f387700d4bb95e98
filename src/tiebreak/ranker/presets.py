"""The methods of `fit`, as rows of a table."""

from dataclasses import dataclass

from tiebreak.options import Method
from tiebreak.signals.probe import Part

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
PROBE = "HuggingFaceTB/SmolLM2-135M-Instruct"
ONE_REPLY = ("prompt", "surface", "answer", "options")
"""The free signals that read the prompt and one reply."""
GENERAL = (*ONE_REPLY, "working", "kind", "syntax", "schema", "agreement", "similarity", "containment")
"""Those that mean the same for any user. The built-in weights are on these."""
EVERYTHING = (*GENERAL, "wording", "lineage", "confidence", "scores")


@dataclass(frozen=True)
class Preset:
    signals: tuple[str, ...]
    """The free signals that it reads."""
    by_lineage: tuple[str, ...] = ()
    """Signals on which each lineage also gets weights of its own."""
    compares: bool = False
    """Trees weigh the candidates against each other. Only then can it vote, start from the built-in weights, do without
    labels, or leave out a model that adds nothing."""
    backbone: str | None = None
    reads: Part = "whole"
    balanced: bool = False
    """The four outcomes (only the default right, only another, both, neither) count equally in training, so its
    model also reads the questions on which the answers agree."""
    members: int = 8


PRESETS: dict[Method, Preset] = {
    "light": Preset(EVERYTHING, ONE_REPLY, compares=True, members=4),
    "full": Preset(EVERYTHING, ONE_REPLY, compares=True, members=4, backbone=PROBE, reads="ending"),
    "critic": Preset((), backbone=ENCODER, reads="parts", balanced=True),
    "router": Preset(("prompt", "wording", "lineage"), ("prompt", "probe"), backbone=ENCODER, reads="prompt"),
}
