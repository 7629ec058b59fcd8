"""Stochastic EM: each round labels some episodes, and then trains the networks on those labels."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from sd_cql.envs.smac.world_model.features import MIRROR
from sd_cql.envs.smac.world_model.labels import Explanation, Knowledge, Labels
from sd_cql.envs.smac.world_model.logs import Logs
from sd_cql.envs.smac.world_model.networks import Prediction, UnitNetworks
from sd_cql.envs.smac.world_model.splash import fit_splash
from sd_cql.envs.smac.world_model.units import Integers, Physics

TURNS_PER_ROUND = 60_000
UPDATES_PER_ROUND = 130
_TURNS_AT_ONCE = 6_000
_BATCH_TURNS, _BATCH_KEEPS, _BATCH_PICKS = 768, 256, 96
_WEIGHTS = {"hit_loss": 2, "move_loss": 0.5, "keep_loss": 1, "pick_loss": 0.3}
_FIRST_ROUNDS: tuple[Knowledge, ...] = ("nothing", "allies", "physics")


def em_round(
    physics: Physics,
    networks: UnitNetworks,
    firing: Tensor,
    logs: Sequence[Logs],
    number: int,
    generator: np.random.Generator,
) -> Iterator[dict[str, Tensor]]:
    """Yields the losses of each optimiser step. It updates `physics` and `firing` itself."""
    known = _FIRST_ROUNDS[number] if number < len(_FIRST_ROUNDS) else "all"
    parts = [
        Explanation(physics, each, episodes, known).draw(networks, firing, generator)
        for each in logs
        for episodes in _sample_episodes(each, TURNS_PER_ROUND // len(logs), generator)
    ]
    labels = Labels.join(parts)
    _count_shots(labels, firing)
    fit_splash(physics, labels.splash.sum(0))
    if known in ("physics", "all") and len(labels.last_hits):
        landed, expected = labels.last_hits.sum(0)
        physics.last_hit[0] = np.clip((landed + 5) / (expected + 10), 0.2, 0.9)
    for _ in range(UPDATES_PER_ROUND):
        losses = _losses(physics, networks, labels, generator)
        yield losses | {"loss": torch.stack([_WEIGHTS[k] * v for k, v in losses.items()]).sum()}


def _sample_episodes(logs: Logs, turns: int, generator: np.random.Generator) -> list[Integers]:
    """Random episodes with about this many turns in all, in groups that fit a CPU's cache."""
    order = generator.permutation(np.flatnonzero(logs.episodes.lengths))
    sizes = np.add.reduceat(logs.alive.sum(1), logs.episodes.starts)[order]
    before = sizes.cumsum() - sizes
    groups = before[before < turns] // _TURNS_AT_ONCE
    return [order[: len(groups)][groups == each] for each in np.unique(groups)]


def _count_shots(labels: Labels, firing: Tensor) -> None:
    """Move `firing` towards how often the cooldown jumped, by kind, phase and hits."""
    seen = labels.fired >= 0
    places = labels.kinds[labels.acted, 0], labels.phase, labels.hits
    cells = np.ravel_multi_index(places, firing.shape)[seen]
    jumps, counts = (
        firing.new_tensor(np.bincount(cells, each, firing.numel())).view_as(firing)
        for each in (labels.fired[seen], None)
    )
    firing.copy_(((jumps + 5 * firing) / (counts + 5)).clamp(0.003, 0.997))


def _losses(
    physics: Physics, networks: UnitNetworks, labels: Labels, generator: np.random.Generator
) -> dict[str, Tensor]:
    """Negative log-likelihoods of a batch of labels, half of them mirrored."""

    def tensor(array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=networks.first.weight.device)

    def inputs(numbers: Integers) -> Tensor:
        features = labels.features[numbers]
        features[::2] *= MIRROR
        kinds = labels.kinds[numbers.ravel()]
        return networks.inputs(tensor(features.reshape(numbers.size, -1)), tensor(kinds))

    turns = generator.integers(len(labels.acted), size=_BATCH_TURNS)
    keeps = generator.integers(len(labels.held), size=_BATCH_KEEPS * bool(len(labels.held)))
    outputs = networks.predict(inputs(np.append(labels.acted[turns], labels.held[keeps]))).outputs
    acted, held = map(Prediction, outputs.split([len(turns), len(keeps)]))

    rows, hits, move = tensor(np.arange(len(turns))), tensor(labels.hits[turns]), labels.move[turns]
    move[::2, 1] *= -1
    most_hits = tensor(physics.most_hits[labels.kinds[labels.acted[turns], 0]])
    log_hits = acted.log_hits(most_hits)[rows, tensor(labels.phase[turns]), hits]
    losses = {
        "hit_loss": -(log_hits * tensor(labels.hits_count[turns])).mean(),
        "move_loss": -acted.log_move(tensor(move))[rows, hits.clamp(max=1)].mean(),
    }
    if len(keeps):
        kept = tensor(labels.kept[keeps]).float()
        losses["keep_loss"] = nn.functional.binary_cross_entropy_with_logits(held.keep_logit, kept)
    if len(labels.picked):
        picks = generator.integers(len(labels.picked), size=_BATCH_PICKS)
        offered = labels.offered[picks]
        logits = networks.pick_logits(inputs(offered)).view(offered.shape)
        logits = logits.masked_fill(tensor(offered < 0), -1e4)
        losses["pick_loss"] = nn.functional.cross_entropy(logits, tensor(labels.picked[picks]))
    return losses
