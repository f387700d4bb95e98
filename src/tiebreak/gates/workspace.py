"""A protocol's files, selectors and hashes. Paths in a protocol are relative to its folder."""

import json
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from tiebreak.errors import InputError
from tiebreak.evaluation.baselines import lowest_loss
from tiebreak.gates.ledger import Ledger
from tiebreak.gates.protocol import Chooser, Stage, read_protocol
from tiebreak.gates.sealing import sealed_path
from tiebreak.importing import function_digest
from tiebreak.learning.fitting import fit_with
from tiebreak.models import open_model
from tiebreak.models.local.model import LocalModel
from tiebreak.options import CacheLike, Choosing, Evaluating, among, flags
from tiebreak.ranker.opening import open_selector
from tiebreak.ranker.recipe import Recipe
from tiebreak.records.digest import digest, file_digest, folder_digest
from tiebreak.records.io.reading import PathLike, read
from tiebreak.records.record import Record
from tiebreak.selection.commit import Policy
from tiebreak.selection.configuring import extractor_for, policy_for
from tiebreak.selection.selector import Selector
from tiebreak.signals.judge import DRAFT_TEMPLATE, read_template
from tiebreak.signals.registry import named_signals

VERSION = "the version of tiebreak"


class Workspace:
    def __init__(self, path: PathLike, cache: CacheLike = None) -> None:
        self.path, self.cache = Path(path), cache
        self.protocol = read_protocol(path)
        self.name = self.protocol.name
        folders = {self.file(stage.data).resolve().parent for stage in self.protocol.stages}
        if len(folders) > 1:
            raise InputError(
                f"{path}: the stages' data must lie in one folder, which holds their ledger; move it together"
            )
        self.folder = self.file(self.protocol.stages[0].data).parent
        if not self.folder.is_dir():
            raise InputError(f"{path}: there is no folder {self.folder}; make it with `tiebreak gate seal`")
        self.results = self.folder / f"{self.name}-results"

    def file(self, name: str) -> Path:
        return self.path.parent / name

    def model(self, text: str) -> str:
        location, comma, options = text.partition(",")
        return f"{self.file(location)}{comma}{options}" if self.file(location).is_dir() else text

    def records(self, stage: Stage) -> list[Record]:
        return [record.only(self.protocol.lineages) for record in read(self.file(stage.data))]

    def options(self, chooser: Chooser) -> dict[str, Any]:
        options, known = chooser.options(), flags(Evaluating)
        for name, value in options.items():
            if name in known and known[name].metavar == "MODEL":
                options[name] = self.model(value)
            elif name in known and known[name].form == "file":
                options[name] = read_template(self.file(value))
        return options | {"default": self.protocol.default, "cache": self.cache}

    @cached_property
    def hashes(self) -> dict[str, str]:
        hashes = {"the protocol": digest(self.protocol.model_dump(exclude_defaults=True))}
        for stage in self.protocol.stages:
            if not sealed_path(self.file(stage.data)).exists():
                raise InputError(
                    f"stage {stage.name}: {sealed_path(self.file(stage.data))} is missing; run `tiebreak gate seal`"
                )
            hashes[f"the data of {stage.name}"] = file_digest(self.file(stage.data))
            hashes[f"the labels of {stage.name}"] = file_digest(sealed_path(self.file(stage.data)))
        for name, chooser in self.protocol.selectors.items():
            hashes |= {f"the {what} {name}": value for what, value in self._selector_hashes(chooser).items()}
        return hashes | {VERSION: version("tiebreak")}

    def _selector_hashes(self, chooser: Chooser) -> dict[str, str]:
        options, hashes = self.options(chooser), {}
        signals = named_signals(options)
        backbone = Recipe.of(options).backbone_signal() if chooser.train else None
        models = [signal.model for signal in (*signals, backbone) if signal and signal.model]
        for number, model in enumerate([*models, *([open_model(self.model(chooser.loss))] if chooser.loss else [])]):
            which = f" {number + 1}" if number else ""
            hashes[f"model weights{which} of"] = model.fingerprint
            if isinstance(model, LocalModel):
                config = json.loads(model.weights.config.read_bytes())
                limit = config.get("text_config", config).get("max_position_embeddings")
                hashes[f"context length{which} of"] = str(model.spec.context or limit)
        hashes |= {f"signal {signal.name} of": signal.fingerprint for signal in signals if signal.name != "judge"}
        if chooser.judge:
            hashes["judge prompt of"] = digest(options.get("template") or DRAFT_TEMPLATE)
        if (extractor := extractor_for(options)) and extractor.key:
            hashes["key function of"] = function_digest(extractor.key)
        if chooser.path:
            hashes["selector"] = folder_digest(self.file(chooser.path))
        if chooser.train:
            hashes["training data of"] = file_digest(self.file(chooser.train))
        return hashes

    def selector(self, name: str, ledger: Ledger) -> Selector:
        """A recipe is trained on first use, and its weights go into the ledger then."""
        chooser = self.protocol.selectors[name]
        options = self.options(chooser)
        if chooser.loss:
            return lowest_loss(self.model(chooser.loss), policy_for(options, Policy()), self.cache)
        folder = self.file(chooser.path) if chooser.path else None
        if chooser.train:
            folder = self.results / f"{name}.selector"
            if (trained := ledger.find(self.name, "trained", selector=name)) is None:
                fit_with(read(self.file(chooser.train)), folder, self.protocol.lineages, options)
                ledger.append("trained", self.name, selector=name, weights=folder_digest(folder))
            elif trained["weights"] != folder_digest(folder):
                raise InputError(f"{folder} has changed since it was trained; restore it")
        return open_selector(folder, **among(Choosing, options))
