"""A selector on disk: JSON, text and safetensors. Loading runs no code from it and needs no training data."""

import os
import shutil
import uuid
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json, to_json
from safetensors import numpy as safetensors

from tiebreak.errors import InputError
from tiebreak.options import CacheLike
from tiebreak.ranker.backbone import Backbone, BackboneSettings
from tiebreak.ranker.design import Design
from tiebreak.ranker.learned import Fitted, Learned
from tiebreak.ranker.plan import Plan
from tiebreak.ranker.stack import Stack
from tiebreak.records.digest import bytes_digest, digest
from tiebreak.records.record import explain
from tiebreak.selection.commit import Policy

FORMAT_VERSION = 1
"""It covers the meaning of the weights too: changing a feature needs a new version, and a way to read this one."""
MANIFEST = "selector.json"


class Manifest(BaseModel):
    format_version: int
    policy: Policy
    fitted: Fitted
    design: dict[str, Any] | None
    backbone: BackboneSettings | None
    plan: dict[str, Any] | None
    files: dict[str, str]
    """The SHA-256 of each other file."""


def _files(selector: Learned) -> dict[str, bytes]:
    stack, plan, backbone = selector.stack, selector.plan, selector.backbone
    files = {
        "training.json": to_json({"prompts": sorted(selector.trained_on), "sources": sorted(selector.trained_sources)})
    }
    if stack:
        arrays = stack.design.arrays | {f"weights.{name}": weights for name, weights in stack.weights.items()}
        files["linear.safetensors"] = safetensors.save({name: array.copy(order="C") for name, array in arrays.items()})
        files |= {f"trees-{member}.txt": trees.model_to_string().encode() for member, trees in enumerate(stack.trees)}
    if plan and plan.benefit:
        files["stopping.txt"] = plan.benefit.model_to_string().encode()
    files |= {f"critic-{member}.safetensors": data for member, data in enumerate(backbone.members if backbone else ())}
    manifest = Manifest(
        format_version=FORMAT_VERSION,
        policy=selector.policy,
        fitted=selector.fitted,
        design={name: value for name, value in vars(stack.design).items() if name != "arrays"} if stack else None,
        backbone=backbone.settings if backbone else None,
        plan={name: value for name, value in vars(plan).items() if name != "benefit"} if plan else None,
        files={name: bytes_digest(data) for name, data in files.items()},
    )
    return files | {MANIFEST: manifest.model_dump_json(indent=1).encode() + b"\n"}


def content_digest(selector: Learned) -> str:
    return digest(bytes_digest(_files(selector)[MANIFEST]))


def check_destination(folder: str | os.PathLike[str]) -> None:
    """Only an earlier selector is ever replaced."""
    path = Path(folder)
    if not path.exists():
        return
    ours = (
        "selector.json",
        "training.json",
        "linear.safetensors",
        "stopping.txt",
        "trees-*.txt",
        "critic-*.safetensors",
    )
    if not path.is_dir() or any(not any(map(file.match, ours)) for file in path.iterdir()):
        raise InputError(f"{folder} exists and holds something other than a selector; give a new folder")


def save(selector: Learned, folder: str | os.PathLike[str]) -> None:
    check_destination(folder)
    target = Path(folder).resolve()
    draft, old = (target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.{kind}") for kind in ("tmp", "old"))
    draft.mkdir(parents=True)
    try:
        for name, data in _files(selector).items():
            (draft / name).write_bytes(data)
        if target.exists():
            target.rename(old)
        draft.rename(target)
        shutil.rmtree(old, ignore_errors=True)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def load(folder: str | os.PathLike[str], *, cache: CacheLike = None) -> Learned:
    path = Path(folder)
    if not (path / MANIFEST).is_file():
        raise InputError(f"{folder} has no {MANIFEST}; give the folder that `tiebreak fit -o` wrote")
    try:
        data = from_json((path / MANIFEST).read_bytes())
        if data["format_version"] > FORMAT_VERSION:
            raise InputError(f"{folder} has format version {data['format_version']}, from a newer tiebreak; upgrade")
        manifest = Manifest.model_validate(data)
        files = {Path(name).name: (path / Path(name).name).read_bytes() for name in manifest.files}
        if changed := [name for name, data in files.items() if bytes_digest(data) != manifest.files[name]]:
            raise ValueError(f"{changed[0]} has changed")
        return _assemble(manifest, files, cache)
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError) as error:
        cause = explain(error) if isinstance(error, ValidationError) else error
        raise InputError(f"{folder} is damaged ({cause}); copy it again, or fit it again") from None


def _assemble(manifest: Manifest, files: dict[str, bytes], cache: CacheLike) -> Learned:
    def trees(data: bytes) -> Any:
        from lightgbm import Booster

        return Booster(model_str=data.decode())

    selector = Learned(manifest.policy, manifest.fitted)
    if manifest.design:
        arrays: dict[str, Any] = safetensors.load(files["linear.safetensors"])
        weights = {
            name.removeprefix("weights."): arrays.pop(name) for name in list(arrays) if name.startswith("weights.")
        }
        forest = [trees(data) for name, data in files.items() if name.startswith("trees-")]
        selector.stack = Stack(replace(Design(**manifest.design), arrays=arrays), weights, forest)
    if manifest.backbone:
        members = [data for name, data in files.items() if name.startswith("critic-")]
        selector.backbone = Backbone(manifest.backbone, cache, members)
    if manifest.plan:
        selector.plan = Plan(**manifest.plan, benefit=trees(files["stopping.txt"]) if "stopping.txt" in files else None)
    training = from_json(files["training.json"])
    selector.trained_on, selector.trained_sources = frozenset(training["prompts"]), frozenset(training["sources"])
    return selector
