"""The built-in weights that the package ships, and the folder that holds them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from pydantic_core import from_json, to_json

from tiebreak.ranker.parts import Reader, Writer
from tiebreak.ranker.prior import BuiltIn

FOLDER = Path(__file__).with_name("weights")
MANIFEST = "weights.json"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class Shipped:
    weights: BuiltIn
    head_start: Mapping[str, Mapping[str, float]]
    """For a pair and for a larger pool: the weight of each clue to a lineage's strength."""

    def save(self, folder: Path) -> None:
        writer = Writer()
        about = {**vars(self), "weights": writer.built_in(self.weights), "format_version": FORMAT_VERSION}
        folder.mkdir(parents=True, exist_ok=True)
        for name, data in (writer.files() | {MANIFEST: to_json(about, indent=1) + b"\n"}).items():
            (folder / name).write_bytes(data)


@cache
def shipped_weights(folder: Path = FOLDER) -> Shipped:
    files = {path.name: path.read_bytes() for path in folder.iterdir()}
    about = from_json(files[MANIFEST])
    return Shipped(Reader(files).built_in(about["weights"]), about["head_start"])
