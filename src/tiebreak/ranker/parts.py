"""A ranker's parts as JSON, arrays and text, and back. Every weight is stored beside the name of its column."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from safetensors import numpy as safetensors

from tiebreak.ranker.familiarity import KnownKinds
from tiebreak.ranker.linear import Linear, Vocabulary
from tiebreak.ranker.mix import Mix
from tiebreak.ranker.prior import BuiltIn, Prior
from tiebreak.ranker.ranker import Ranker
from tiebreak.ranker.trees import Forest, parse_trees, trees_text
from tiebreak.records.duplicates import Seen
from tiebreak.signals.table import floats

ARRAYS = "linear.safetensors"
Json = dict[str, Any]


@dataclass
class Writer:
    """Each method returns a part's description, and keeps its arrays and files under `name`."""

    _files: dict[str, bytes] = field(default_factory=dict)
    _arrays: dict[str, Any] = field(default_factory=dict)

    def files(self) -> dict[str, bytes]:
        return self._files | ({ARRAYS: safetensors.save(self._arrays)} if self._arrays else {})

    def ranker(self, ranker: Ranker) -> Json:
        prior = ranker.prior
        return {
            "linear": self.linear("linear", ranker.linear),
            "costly": ranker.costly and self.linear("costly", ranker.costly),
            "ask_below": None if ranker.ask_below == math.inf else ranker.ask_below,
            "prior": prior and {**vars(prior), "weights": self.built_in(prior.weights)},
            "mix": ranker.mix and self.mix(ranker.mix),
            "forest": ranker.forest and self.forest("trees", ranker.forest),
        }

    def built_in(self, weights: BuiltIn) -> Json:
        self._files |= {f"builtin-seen-{member}.bin": seen.to_bytes() for member, seen in enumerate(weights.seen)}
        return {
            "linear": self.linear("builtin", weights.linear),
            "mix": self.mix(weights.mix),
            "forest": self.forest("builtin-trees", weights.forest),
            "kinds": weights.kinds.to_json(),
        }

    def linear(self, name: str, linear: Linear) -> Json:
        arrays: dict[str, Any] = {"mean": linear.mean, "deviation": linear.deviation}
        arrays |= {f"weights.{gate}": weights for gate, weights in linear.weights.items()}
        if words := linear.vocabulary:
            arrays |= {"terms": words.terms.astype(np.int32), "idf": words.idf, "term_weights": words.weights}
        self._arrays |= {f"{name}.{part}": np.ascontiguousarray(array) for part, array in arrays.items()}
        return {"columns": linear.columns, "gates": list(linear.weights), "terms": words and words.signal}

    def mix(self, mix: Mix) -> Json:
        return {"inputs": mix.inputs, "weights": mix.weights.tolist()}

    def forest(self, name: str, forest: Forest) -> Json:
        self._files |= {f"{name}-{member}.txt": trees_text(trees) for member, trees in enumerate(forest.members)}
        return {"inputs": forest.inputs, "members": len(forest.members)}


class Reader:
    def __init__(self, files: Mapping[str, bytes]) -> None:
        self._files = files
        self.arrays: dict[str, Any] = safetensors.load(files[ARRAYS]) if ARRAYS in files else {}

    def ranker(self, about: Json) -> Ranker:
        prior = about["prior"]
        return Ranker(
            self.linear("linear", about["linear"]),
            about["costly"] and self.linear("costly", about["costly"]),
            math.inf if about["ask_below"] is None else about["ask_below"],
            prior and Prior(**prior | {"weights": self.built_in(prior["weights"])}),
            about["mix"] and self.mix(about["mix"]),
            about["forest"] and self.forest("trees", about["forest"]),
        )

    def built_in(self, about: Json) -> BuiltIn:
        forest = self.forest("builtin-trees", about["forest"])
        seen = [Seen.from_bytes(self._files[f"builtin-seen-{member}.bin"]) for member in range(len(forest.members))]
        kinds = KnownKinds.from_json(about["kinds"])
        return BuiltIn(self.linear("builtin", about["linear"]), self.mix(about["mix"]), forest, tuple(seen), kinds)

    def linear(self, name: str, about: Json) -> Linear:
        def array(part: str) -> Any:
            return self.arrays[f"{name}.{part}"]

        words = about["terms"] and Vocabulary(about["terms"], array("terms"), array("idf"), array("term_weights"))
        weights = {gate: array(f"weights.{gate}") for gate in about["gates"]}
        return Linear(tuple(about["columns"]), array("mean"), array("deviation"), weights, words)

    def mix(self, about: Json) -> Mix:
        return Mix(tuple(about["inputs"]), floats(about["weights"]))

    def forest(self, name: str, about: Json) -> Forest:
        members = [parse_trees(self._files[f"{name}-{member}.txt"]) for member in range(about["members"])]
        return Forest(tuple(about["inputs"]), tuple(members))
