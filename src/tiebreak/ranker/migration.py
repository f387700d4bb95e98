"""Reads a version 1 selector, whose weights were addressed by position, as version 2."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic_core import from_json

from tiebreak.ranker.calibration import Calibration
from tiebreak.ranker.linear import Linear, Vocabulary
from tiebreak.ranker.manifest import SEEN, Manifest, StoredSignal
from tiebreak.ranker.parts import Reader, Writer
from tiebreak.ranker.provenance import Findings, KnownLineage, Provenance
from tiebreak.ranker.ranker import Ranker
from tiebreak.ranker.recipe import Recipe
from tiebreak.records.duplicates import Seen
from tiebreak.signals.probe import probe_columns
from tiebreak.signals.table import ONE


def _of(signal: str, columns: str) -> list[str]:
    return [f"{signal}{column}" for column in columns.split()]


_PROMPT = _of("prompt.", "length numbers options is_code")
_SURFACE = [
    *_of("surface.", "length lines cut_off has_answer is_explicit after_answer ends_cleanly compression variety"),
    *_of("surface.", "numbers equals number_variety doubt guess rough negation late_doubt given_used given_unused"),
    *_of("surface.", "words_used question_marks draft_overlap"),
    *_of("answer.", "is_number is_whole is_negative is_zero magnitude roundness digits length words in_question"),
    *_of("answer.", "from_question mentions first_mention is_last from_last is_result miss_by scale last_is_whole"),
    "answer.ragged",
    *_of("options.", "place length typical size in_ending ending_lead in_working working_lead nearest reached"),
    *_PROMPT,
]
_RELATIONS = "same_answer same_words same_numbers numbers_confirmed like_spelling near_value reached_by reaches"
_STANDING = "quality support support_lead support_share votes vote_lead mean mean_lead best best_lead pool answers size"
_MOST_LINEAGES = 8


def from_version_1(old: Mapping[str, Any], files: Mapping[str, bytes]) -> tuple[Manifest, dict[str, bytes]]:
    fitted, design, backbone, training = (
        old["fitted"],
        old["design"],
        old["backbone"],
        from_json(files["training.json"]),
    )
    writer, arrays, ranker = Writer(), Reader(files).arrays, None
    if design:
        ranker = writer.ranker(_linear_stages(design, arrays))
        if members := sum(name.startswith("trees-") for name in files):
            ranker["forest"] = {"inputs": _tree_inputs(design), "members": members}
    neural = {"backbone": backbone["model"], "tune": backbone["tune"]} if backbone else {}
    manifest = Manifest(
        recipe=Recipe(method=fitted["method"], **neural),
        policy=old["policy"],
        signals=[*_free_signals(design), *_backbone_signal(backbone, arrays, files)] if design else [],
        rule=fitted["rule"],
        calibration=Calibration(
            slope=fitted["slope"],
            offset=fitted["offset"],
            most_risk=fitted["most_risk"],
            agreed_rates={int(size): rate for size, rate in fitted["agreed_rates"].items()},
            chosen_rate=fitted["contested_rate"],
            fallback_rates={old["policy"]["strength"][0]: fitted["default_rate"]},
        ),
        plan=old["plan"],
        provenance=Provenance(
            {name: KnownLineage(calls) for name, calls in fitted["lineages"].items()},
            Findings(notes=tuple(fitted["summary"])),
            package_version="0.1.0",
            sources=tuple(training["sources"]),
        ),
        ranker=ranker,
    )
    return manifest, {**files, **writer.files(), SEEN: Seen.of_question_keys(training["prompts"]).to_bytes()}


def _free_signals(design: Mapping[str, Any]) -> list[StoredSignal]:
    method, without = design["method"], design["without"]
    routes = method != "critic" and "lineage" not in without and len(design["lineages"]) > 1
    settings: dict[str, Any] = {
        "prompt": {},
        **({} if "surface" in without else {"surface": {}, "answer": {}, "options": {}}),
        "wording": {"reply": method != "router" and "wording" not in without, "prompt": routes},
        **({} if "lineage" in without else {"lineage": {"lineages": design["lineages"]}}),
        **({"agreement": {}} if method in ("light", "full") and "agreement" not in without else {}),
        **({"scores": {"columns": design["columns"]}} if design["columns"] else {}),
    }
    return [StoredSignal(name=name, version=1, settings=values) for name, values in settings.items()]


def _backbone_signal(backbone: Any, arrays: Mapping[str, Any], files: Mapping[str, bytes]) -> list[StoredSignal]:
    if not backbone:
        return []
    settings = {name: backbone[name] for name in ("model", "reads", "fingerprint")}
    if members := sum(name.startswith("critic-") for name in files):
        settings["lora"] = backbone["tune"] == "lora"
        return [StoredSignal(name="critic", version=1, settings=settings, files=members)]
    settings |= {"loss": backbone["loss"], "width": len(arrays["probe.mean"])}
    return [StoredSignal(name="probe", version=1, settings=settings)]


def _tree_inputs(design: Mapping[str, Any]) -> list[str]:
    lineages = [f"lineage.{name}" for name in design["lineages"]]
    relations = [*_of("mean:agreement.", _RELATIONS), *_of("max:agreement.", _RELATIONS)]
    return [*_SURFACE, *lineages, *(f"backed:{name}" for name in lineages), *relations, *_of("group:", _STANDING)]


def _linear_stages(design: Mapping[str, Any], arrays: Mapping[str, Any]) -> Ranker:
    method, trust, kinds = design["method"], design["trust"], design["kinds"]
    compares, lineages = method in ("light", "full"), [f"lineage.{name}" for name in design["lineages"]]
    names = {
        "surface": _SURFACE,
        "scores": [f"scores.{name}" for name in design["columns"]],
        "critic": ["critic.logit"],
        "loss": [f"probe.{name}" for name in probe_columns(len(arrays.get("loss.mean", ())), 0)],
        "probe": [f"probe.{name}" for name in probe_columns(0, len(arrays.get("probe.mean", ())))],
    }
    # Each block of the old design matrix: its gate, its columns, and the multiplier that was on its inputs.
    dense: list[tuple[str, list[str], float]] = [(ONE, [ONE], 9)]
    if method != "router":
        dense += [(gate, _SURFACE, trust) for gate in (ONE, "prompt.is_code", "not code")]
    if method != "critic":
        dense += [(gate, [ONE], 4) for gate in lineages] + [(gate, _PROMPT, 2 * trust) for gate in lineages]
    if compares:
        dense += [(gate, _SURFACE, 0.7 * trust) for gate in lineages[:_MOST_LINEAGES]] + [(ONE, names["scores"], 6)]
    gates = lineages[:_MOST_LINEAGES] if method == "router" else [ONE]
    blocks = {"dense": dense, **{kind: [(gate, names[kind], 1.0) for gate in gates] for kind in kinds}}

    def stage(groups: list[str], parts: list[str], vocabulary: Vocabulary | None = None) -> Linear:
        columns = (ONE, *(name for group in groups for name in names[group]))
        mean = np.concatenate([[0], *(arrays[f"{group}.mean"] for group in groups)], dtype=np.float32)
        deviation = np.concatenate([[1], *(arrays[f"{group}.scale"] for group in groups)], dtype=np.float32)
        return Linear(columns, mean, deviation, _by_gate(columns, {p: blocks[p] for p in parts}, arrays), vocabulary)

    words = Vocabulary("wording", arrays["vocabulary"], arrays["rarity"], np.float32(trust) * arrays["weights.wording"])
    if compares:
        return Ranker(stage(["surface", "scores"], ["dense"], words), stage(kinds, kinds) if kinds else None)
    return Ranker(stage(["surface", *kinds], ["dense", *kinds], words))


def _by_gate(
    columns: tuple[str, ...], parts: Mapping[str, list[tuple[str, list[str], float]]], arrays: Mapping[str, Any]
) -> dict[str, Any]:
    places, blank = (
        {name: i for i, name in enumerate(columns)},
        np.zeros((len(columns), arrays["weights.dense"].shape[1])),
    )
    weights = {ONE: blank.copy()}
    for part, blocks in parts.items():
        stored = np.split(arrays[f"weights.{part}"], np.cumsum([len(names) for _, names, _ in blocks])[:-1])
        for (gate, names, multiplier), values in zip(blocks, stored, strict=True):
            weights.setdefault(gate, blank.copy())[[places[name] for name in names]] += multiplier * values
    if (not_code := weights.pop("not code", None)) is not None:
        weights[ONE] += not_code
        weights["prompt.is_code"] -= not_code
    return {gate: values.astype(np.float32) for gate, values in weights.items()}
