"""A selector on disk: JSON, text and safetensors. Loading runs no code from it and needs no training data."""

import os
import shutil
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Unpack

from pydantic import ValidationError
from pydantic_core import from_json

from tiebreak.errors import InputError
from tiebreak.models.cache import Cache
from tiebreak.options import Picking, checked
from tiebreak.ranker.familiarity import KnownKinds
from tiebreak.ranker.learned import Learned
from tiebreak.ranker.manifest import FORMAT_VERSION, MANIFEST, SEEN, STOPPING, Manifest, StoredPlan, StoredSignal
from tiebreak.ranker.migration import from_version_1
from tiebreak.ranker.parts import Reader, Writer
from tiebreak.ranker.plan import Plan
from tiebreak.ranker.ranker import Ranker
from tiebreak.ranker.trees import parse_trees, trees_text
from tiebreak.records.digest import bytes_digest, digest
from tiebreak.records.duplicates import Seen
from tiebreak.records.io.overwriting import claimed
from tiebreak.records.record import explain
from tiebreak.selection.configuring import configured, extractor_for
from tiebreak.signals.registry import build, named_signals
from tiebreak.signals.signal import Signal, model_origin

Folder = str | os.PathLike[str]


def stored_files(selector: Learned) -> dict[str, bytes]:
    writer, plan, extractor = Writer(), selector.plan, selector.extractor
    ranker = None if selector.ranker.is_blank else writer.ranker(selector.ranker)
    files = writer.files() | {SEEN: selector.seen.to_bytes()}
    files |= {STOPPING: trees_text(plan.benefit)} if plan and plan.benefit else {}
    for signal in selector.signals:
        files |= {f"{signal.name}-{number}.safetensors": data for number, data in enumerate(signal.files())}
    key = extractor.key if extractor else None
    manifest = Manifest(
        recipe=selector.recipe,
        policy=selector.policy,
        field=extractor.field if extractor else None,
        key=f"{getattr(key, '__module__', 'MODULE')}:{getattr(key, '__qualname__', 'FUNCTION')}" if key else None,
        min_accuracy=selector.min_accuracy,
        kinds=selector.kinds.to_json() if selector.kinds else None,
        signals=[_stored(signal) for signal in selector.signals],
        rule=selector.rule,
        calibration=selector.calibration,
        plan=StoredPlan(order=plan.order, prices=plan.prices, threshold=plan.threshold) if plan else None,
        provenance=selector.provenance,
        ranker=ranker,
        files={name: bytes_digest(data) for name, data in files.items()},
    )
    return files | {MANIFEST: manifest.model_dump_json(indent=1).encode() + b"\n"}


def _stored(signal: Signal) -> StoredSignal:
    stored = StoredSignal(
        name=signal.name, version=signal.version, settings=None, files=len(signal.files()), variant=signal.variant
    )
    if signal.origin is None:
        return stored.model_copy(update={"settings": signal.settings()})
    return stored.model_copy(update={"origin": signal.origin, "columns": list(signal.columns)})


def content_digest(files: Mapping[str, bytes]) -> str:
    return digest(bytes_digest(files[MANIFEST]))


def check_destination(folder: Folder) -> None:
    """Only an earlier selector is ever replaced."""
    path = Path(folder)
    if not path.exists():
        return
    try:
        inside = {file.name for file in path.iterdir()}
        ours = {MANIFEST, *from_json((path / MANIFEST).read_bytes())["files"]} if inside else set()
    except (OSError, ValueError, LookupError, TypeError):
        inside, ours = {path.name}, set()
    if not inside <= ours:
        raise InputError(f"{folder} exists and holds something other than a selector; give a new folder")


def save(files: Mapping[str, bytes], folder: Folder) -> None:
    target = Path(folder).resolve()
    draft, old = (target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.{kind}") for kind in ("tmp", "old"))
    with claimed(folder):
        check_destination(folder)
        draft.mkdir(parents=True)
        try:
            for name, data in files.items():
                (draft / name).write_bytes(data)
            if target.exists():
                target.rename(old)
            draft.rename(target)
            shutil.rmtree(old, ignore_errors=True)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def load(folder: Folder, **options: Unpack[Picking]) -> Learned:
    """Open a selector that `fit` saved. It computes its own evidence, except what was yours: name that again.

    Args:
        folder: Where it was saved.
        **options: Your own signals and key again, and any changes to how it chooses.

    Returns:
        The selector.
    """
    given = checked(Picking, options)
    manifest, files = read_folder(folder)
    if manifest.key and "key" not in given:
        raise InputError(f"{folder} reads answers with your function; name it again, as --key {manifest.key}")
    named = {signal.name: signal for signal in named_signals(given)}
    plan, benefit = manifest.plan, parse_trees(files[STOPPING]) if STOPPING in files else None
    selector = Learned(
        manifest.policy,
        extractor_for({"field": manifest.field, "key": given["key"] if manifest.key else None}),
        signals=tuple(_signal(stored, named.pop(stored.name, None), files) for stored in manifest.signals),
        cache=Cache(given.get("cache")),
        recipe=manifest.recipe,
        provenance=manifest.provenance,
        ranker=Reader(files).ranker(manifest.ranker) if manifest.ranker else Ranker(),
        rule=manifest.rule,
        calibration=manifest.calibration,
        plan=Plan(**vars(plan), benefit=benefit) if plan else None,
        seen=Seen.from_bytes(files[SEEN]),
        kinds=KnownKinds.from_json(manifest.kinds) if manifest.kinds else None,
        content=content_digest(files),
    )
    return configured(selector.given(list(named.values())), {"min_accuracy": manifest.min_accuracy, **given})


def read_folder(folder: Folder) -> tuple[Manifest, dict[str, bytes]]:
    path = Path(folder)
    if not (path / MANIFEST).is_file():
        raise InputError(f"{folder} has no {MANIFEST}; give the folder that `tiebreak fit -o` wrote")
    try:
        files = {MANIFEST: (path / MANIFEST).read_bytes()}
        data: Any = from_json(files[MANIFEST])
        if data["format_version"] > FORMAT_VERSION:
            raise InputError(f"{folder} has format version {data['format_version']}, from a newer tiebreak; upgrade")
        for name, checksum in data["files"].items():
            files[name] = (path / Path(name).name).read_bytes()
            if bytes_digest(files[name]) != checksum:
                raise ValueError(f"{name} has changed")
        return from_version_1(data, files) if data["format_version"] == 1 else (Manifest.model_validate(data), files)
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError) as error:
        cause = explain(error) if isinstance(error, ValidationError) else error
        raise InputError(f"{folder} is damaged ({cause}); copy it again, or fit it again") from None


def _signal(stored: StoredSignal, named: Signal | None, files: Mapping[str, bytes]) -> Signal:
    # The file may be a stranger's, so its own word that a model is safe to open is not taken.
    model = (stored.settings or {}).get("model", "")
    if named is None and (origin := stored.origin or model_origin(stored.name, model)):
        raise InputError(f"the selector was fitted with the signal {stored.name}; name it again, as {origin}")
    weights = [files[f"{stored.name}-{number}.safetensors"] for number in range(stored.files)]
    signal = named or build(stored.name, **stored.settings or {}, **({"files": weights} if weights else {}))
    if signal.version != stored.version:
        raise InputError(
            f"the selector was fitted with version {stored.version} of the signal {stored.name}, and this is version "
            f"{signal.version}; use that version, or fit it again"
        )
    if lost := [column for column in stored.columns or () if column not in signal.columns]:
        raise InputError(f"the signal {stored.name} no longer has the column {lost[0]}; restore it, or fit again")
    signal.variant = stored.variant
    return signal
