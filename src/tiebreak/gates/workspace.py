"""A protocol's files, selectors and hashes. Paths in a protocol are relative to its folder."""

import json
from functools import cached_property
from pathlib import Path

from tiebreak.errors import InputError
from tiebreak.evaluation.baselines import LowestLoss
from tiebreak.gates.ledger import Ledger
from tiebreak.gates.protocol import Chooser, Stage, read_protocol
from tiebreak.gates.sealing import sealed_path
from tiebreak.learning.corpus import Corpus
from tiebreak.learning.fitting import fit_corpus
from tiebreak.learning.recipe import Recipe
from tiebreak.models import open_model
from tiebreak.models.local.model import LocalModel
from tiebreak.options import CacheLike
from tiebreak.ranker.opening import open_selector
from tiebreak.ranker.saved import save
from tiebreak.records.digest import digest, file_digest, folder_digest
from tiebreak.records.io.reading import PathLike, read
from tiebreak.records.record import Record
from tiebreak.selection.commit import Policy
from tiebreak.selection.judge import DRAFT_TEMPLATE, read_template
from tiebreak.selection.selector import Selector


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

    def recipe(self, chooser: Chooser) -> Recipe:
        recipe = chooser.settings()
        return recipe.model_copy(update={"backbone": recipe.backbone and self.model(recipe.backbone)})

    def _template(self, chooser: Chooser) -> str | None:
        return read_template(self.file(chooser.template)) if chooser.template else None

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
            backbone = self.recipe(chooser).backbone_settings() if chooser.train else None
            if text := chooser.judge or chooser.loss or (backbone and backbone.model):
                model = open_model(self.model(text))
                hashes[f"the model weights of {name}"] = model.fingerprint
                if isinstance(model, LocalModel):
                    config = json.loads(model.weights.config.read_bytes())
                    limit = config.get("text_config", config).get("max_position_embeddings")
                    hashes[f"the context length of {name}"] = str(model.spec.context or limit)
            if chooser.judge:
                hashes[f"the judge prompt of {name}"] = digest(self._template(chooser) or DRAFT_TEMPLATE)
            if chooser.path:
                hashes[f"the selector {name}"] = folder_digest(self.file(chooser.path))
            if chooser.train:
                hashes[f"the training data of {name}"] = file_digest(self.file(chooser.train))
        return hashes

    def selector(self, name: str, ledger: Ledger) -> Selector:
        """A recipe is trained on first use, and its weights go into the ledger then."""
        chooser, protocol = self.protocol.selectors[name], self.protocol
        if chooser.loss:
            return LowestLoss(
                self.model(chooser.loss),
                Policy((protocol.default,), pass_agreed=chooser.pass_agreed is not False),
                self.cache,
            )
        folder = self.file(chooser.path) if chooser.path else None
        if chooser.train:
            folder = self.results / f"{name}.selector"
            if (trained := ledger.find(self.name, "trained", selector=name)) is None:
                corpus = Corpus.read(self.file(chooser.train), lineages=protocol.lineages, scores=chooser.scores)
                save(fit_corpus(corpus, self.recipe(chooser), protocol.default, self.cache), folder)
                ledger.append("trained", self.name, selector=name, weights=folder_digest(folder))
            elif trained["weights"] != folder_digest(folder):
                raise InputError(f"{folder} has changed since it was trained; restore it")
        return open_selector(
            folder,
            judge=chooser.judge and self.model(chooser.judge),
            default=protocol.default,
            margin=chooser.margin,
            template=self._template(chooser),
            pass_agreed=chooser.pass_agreed,
            cache=self.cache,
        )
