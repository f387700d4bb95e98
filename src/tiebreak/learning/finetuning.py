"""Trains a critic's backbone, whole or through LoRA. It is seeded, and resumes from its last checkpoint."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch.nn.functional import binary_cross_entropy_with_logits, softplus

from tiebreak.errors import TiebreakError
from tiebreak.learning.dataset import TrainingSet
from tiebreak.models.local.critic import CriticNetwork
from tiebreak.progress import log, progress
from tiebreak.records.digest import digest
from tiebreak.records.io.writing import replacing
from tiebreak.signals.critic import Critic
from tiebreak.signals.probe import Texts
from tiebreak.signals.table import Columns, Flags, Floats

QUESTIONS_A_STEP = 4
RATES = {"whole": 5e-5, "lora": 5e-4}
HEAD_RATE = 1e-3
SECONDS_BETWEEN_CHECKPOINTS = 30.0


@dataclass(frozen=True)
class Example:
    pairs: list[Texts]
    labels: list[float]
    weight: float
    """Its chance of being drawn, relative to the others."""


def with_trained_critic(data: TrainingSet, weights: Floats, halves: Flags) -> TrainingSet:
    """Two copies train on half of the questions each, and each scores the half that it has not seen."""
    *others, untrained = data.signals
    assert isinstance(untrained, Critic)
    table, files = data.table, []
    logits = np.full((len(table), 1), np.nan, dtype=np.float32)
    for member, trains in enumerate(halves.T):
        examples = []
        for index in np.flatnonzero(trains & (weights > 0)).tolist():
            items, labels = untrained.items([table.questions[index]]), data.labels[list(table.groups[index])]
            known = np.flatnonzero(~np.isnan(labels)).tolist()
            examples.append(Example([items[i] for i in known], labels[known].tolist(), float(weights[index])))
        files.append(
            finetune(untrained, examples, data.recipe.epochs, 2 * data.recipe.seed + member, data.cache.folder)
        )
        copy = Critic(**untrained.settings(), files=files[-1:])
        unseen = dict.fromkeys(np.flatnonzero(~trains & (data.contested | data.recipe.preset.balanced)).tolist(), 0)
        logits = np.fmax(logits, table.with_signals([copy], data.cache, unseen).select(["critic.logit"]))
    return replace(
        data,
        table=table.with_columns("critic", Columns(untrained.columns, "candidate", logits)),
        signals=(*others, Critic(**untrained.settings(), files=files)),
    )


def finetune(critic: Critic, examples: Sequence[Example], epochs: float, seed: int, folder: Path | None) -> bytes:
    """The trained weights, as safetensors. Each step draws from its own seed, so resuming changes nothing."""
    tune = "lora" if critic.lora else "whole"
    steps = math.ceil(epochs * len(examples) / QUESTIONS_A_STEP)
    name = digest(critic.settings(), examples, steps, seed)[:24]
    checkpoint = folder / "training" / f"{name}.safetensors" if folder else None
    weights = np.array([example.weight for example in examples])
    with torch.random.fork_rng(), progress("Training the critic", steps) as advance:
        torch.manual_seed(seed)
        network = CriticNetwork(critic.model, lora=critic.lora).train()
        body = [parameter for parameter in network.encoder.parameters() if parameter.requires_grad]
        optimizer = torch.optim.AdamW([{"params": body}, {"params": list(network.head.parameters())}], fused=True)
        done = _resume(checkpoint, network, optimizer) if checkpoint and checkpoint.exists() else 0
        advance(done)
        saved = time.monotonic()
        for step in range(done, steps):
            rng = np.random.default_rng([seed, step])
            torch.manual_seed(int(rng.integers(1 << 31)))
            pace = min((step + 1) / (0.1 * steps + 1), (steps - step) / (0.9 * steps), 1)
            for group, rate in zip(optimizer.param_groups, (RATES[tune], HEAD_RATE), strict=True):
                group["lr"] = rate * pace
            for index in rng.choice(len(examples), QUESTIONS_A_STEP, p=weights / weights.sum()):
                _loss(network, examples[index], rng).backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
            if checkpoint and (step + 1 == steps or time.monotonic() - saved > SECONDS_BETWEEN_CHECKPOINTS):
                _keep(checkpoint, network, optimizer if step + 1 < steps else None, step + 1)
                saved = time.monotonic()
            advance(1)
    return save({name: tensor.detach().cpu() for name, tensor in network.trained().items()})


def _loss(network: CriticNetwork, example: Example, rng: np.random.Generator) -> torch.Tensor:
    """Two of the question's candidates, one right and one wrong where it has both."""
    order = rng.permutation(len(example.labels)).tolist()
    other = next((place for place in order if example.labels[place] != example.labels[order[0]]), order[-1])
    logits = network(network.encoder.windows([example.pairs[order[0]], example.pairs[other]]))
    labels = torch.tensor([example.labels[order[0]], example.labels[other]], dtype=torch.float32, device=logits.device)
    sign = labels[0] - labels[1]
    return binary_cross_entropy_with_logits(logits, labels) / 2 + sign.abs() * softplus(-sign * (logits[0] - logits[1]))


def _keep(path: Path, network: CriticNetwork, optimizer: torch.optim.Optimizer | None, step: int) -> None:
    tensors = {f"weights/{name}": tensor for name, tensor in network.trained().items()} | {"step": torch.tensor(step)}
    for index, state in optimizer.state_dict()["state"].items() if optimizer else ():
        tensors |= {f"optimizer/{index}/{name}": tensor for name, tensor in state.items()}
    with replacing(path) as file:
        file.write(save({name: tensor.detach().cpu() for name, tensor in tensors.items()}))


def _resume(path: Path, network: CriticNetwork, optimizer: torch.optim.Optimizer) -> int:
    try:
        tensors = load_file(path)
    except SafetensorError:
        raise TiebreakError(f"{path} is damaged; delete it to train again") from None
    network.restore(
        {name.removeprefix("weights/"): tensor for name, tensor in tensors.items() if name.startswith("weights/")}
    )
    state: dict[int, dict[str, torch.Tensor]] = {}
    for name, tensor in tensors.items():
        if name.startswith("optimizer/"):
            state.setdefault(int(name.split("/")[1]), {})[name.split("/")[2]] = tensor
    optimizer.load_state_dict({"state": state, "param_groups": optimizer.state_dict()["param_groups"]})
    log.info("Resuming the critic's training at step %d", int(tensors["step"]))
    return int(tensors["step"])
