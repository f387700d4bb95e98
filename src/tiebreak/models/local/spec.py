"""A local model's options, and where its weights are."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import PositiveInt

from tiebreak.errors import ModelError, first_line
from tiebreak.models.spec import Spec
from tiebreak.records.digest import digest, folder_digest


class LocalSpec(Spec):
    location: str
    adapter: str | None = None
    nf4: bool = False
    precision: Literal["auto", "float32"] = "auto"
    device: str | None = None
    context: PositiveInt | None = None
    """The longest prompt to accept, if less than the model's own limit."""
    token_budget: PositiveInt = 16384
    """The most tokens in one pass, unless a single prompt is longer."""


@dataclass(frozen=True)
class Weights:
    """A folder, or a hub repository pinned to one commit."""

    name: str
    revision: str | None
    config: Path

    @classmethod
    def resolve(cls, location: str, config_file: str = "config.json") -> "Weights":
        folder = Path(location).expanduser()
        if folder.is_dir():
            if not (folder / config_file).exists():
                raise ModelError(f"{location} has no {config_file}; give the folder that the model was saved to")
            return cls(str(folder.resolve()), None, folder.resolve() / config_file)

        from huggingface_hub import hf_hub_download

        name, _, revision = location.partition("@")
        try:
            snapshot = Path(hf_hub_download(name, config_file, revision=revision or None)).parent
        except (OSError, ValueError) as error:
            raise ModelError(f"{location} is not a folder, and the hub did not give it: {first_line(error)}") from None
        return cls(name, snapshot.name, snapshot / config_file)

    def __str__(self) -> str:
        return f"{self.name}@{self.revision}" if self.revision else self.name

    @property
    def fingerprint(self) -> str:
        return digest(str(self)) if self.revision else folder_digest(Path(self.name))
