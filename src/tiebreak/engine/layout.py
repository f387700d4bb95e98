"""What a pass over a tree carries to each layer."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import torch

from tiebreak.engine.tree import Tree

Indices = TypeVar("Indices")


@dataclass
class TreeLayout:
    tree: Tree
    windows: list[int | None]
    """Each layer's sliding window."""
    varlen: bool = False
    """Whether attention is one call of flash attention."""
    onednn: torch.dtype | None = None
    """The type in which oneDNN mixes the values, or None for torch's own attention."""
    layers_seen: int = 0
    """Counts the layers that followed the tree. One that did not has let branches see each other."""
    _built: dict[Hashable, Any] = field(default_factory=dict)

    def indices(self, build: Callable[..., Indices], device: torch.device, *settings: Hashable) -> Indices:
        """`build(tree, device, *settings)`, made once for all the layers on that device."""
        key = (build, device, settings)
        if key not in self._built:
            self._built[key] = build(self.tree, device, *settings)
        return self._built[key]
