"""The E step: draw the hidden targets and hits of logged episodes, as labels for the networks."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sd_cql.envs.smac.world_model.features import NAMES
from sd_cql.envs.smac.world_model.inference import (
    COUNTS,
    Chains,
    Doubles,
    Paths,
    Victims,
    draw_paths,
)
from sd_cql.envs.smac.world_model.logs import Logs
from sd_cql.envs.smac.world_model.networks import UnitNetworks
from sd_cql.envs.smac.world_model.options import list_options
from sd_cql.envs.smac.world_model.splash import Bystanders
from sd_cql.envs.smac.world_model.units import (
    COOLDOWN,
    HEALTH,
    NOBODY,
    PHASES,
    SHIELD,
    Floats,
    Integers,
    Physics,
)

# What the networks know so far. Allies' targets are logged, so their physics is learned first.
Knowledge = Literal["nothing", "allies", "physics", "all"]
Mask = NDArray[np.bool_]
_CELLS_PER_HIT = 5  # of the weakest hit, in the grid of `Victims`


@dataclass
class Labels:
    """The training rows of one round. Rows name their inputs by number."""

    features: Floats  # [input, feature]
    kinds: Integers  # [input, 2]
    # One for each turn that the unit lived through.
    acted: Integers  # the input of its drawn option
    phase: Integers
    hits: Integers
    hits_count: Mask  # False if the target died: then hits may have been wasted
    move: Floats  # [turn, 2]
    fired: Integers  # 1 if an ally's cooldown jumped, 0 if not; -1 for an enemy
    # One for each enemy that could have kept its target.
    held: Integers  # the input of that target
    kept: Integers
    # One for each new target.
    offered: Integers  # [pick, choice]: inputs, or -1
    picked: Integers  # the choice
    # One for each unit that died in its turn.
    last_hits: Floats  # [turn, 2]: whether it hit, and how likely a living unit was to
    splash: Doubles  # [1, ...]: the evidence for `fit_splash`

    @staticmethod
    def join(parts: Sequence["Labels"]) -> "Labels":
        offset, width = 0, max(part.offered.shape[1] for part in parts)
        for part in parts:
            part.acted, part.held = part.acted + offset, part.held + offset
            offered = np.where(part.offered < 0, -1, part.offered + offset)
            part.offered = np.pad(
                offered, ((0, 0), (0, width - offered.shape[1])), constant_values=-1
            )
            offset += len(part.features)
        names = [field.name for field in fields(Labels)]
        return Labels(*(np.concatenate([getattr(part, name) for part in parts]) for name in names))


class Explanation:
    """The model's account of some episodes of one task."""

    def __init__(self, physics: Physics, logs: Logs, episodes: Integers, known: Knowledge) -> None:
        self._physics, self._logs, self._known = physics, logs, known
        self._with_enemies = known in ("physics", "all")
        self._turns, self._options = list_options(
            physics, logs, episodes, enemies=self._with_enemies
        )
        turn, target = self._options.turn, self._options.target
        self._row, self._unit = self._turns.row[turn], self._turns.unit[turn]  # [option]
        self._lives = logs.alive[self._row + 1, self._unit]
        self._target_dies = (target != NOBODY) & ~logs.alive[self._row + 1, target]

    def draw(
        self, networks: UnitNetworks, firing: Tensor, generator: np.random.Generator
    ) -> Labels:
        """`firing` is the probability that an ally's cooldown jumps, [kind, phase, hits]."""
        chains, hit_chance = self._chains(networks, firing.cpu().numpy())
        passes, seed = 6 if self._with_enemies else 3, int(generator.integers(2**31))
        paths = draw_paths(self._turns, chains, self._victims(None), passes, seed)
        if self._physics.splash.any():
            paths = draw_paths(
                self._turns, chains, self._victims(self._bystanders(paths)), passes, seed
            )
        return self._labels(paths, hit_chance[paths.option, paths.phase])

    @cached_property
    def _fired(self) -> Integers:
        """[option], as in `Labels`."""
        before, after = (
            self._logs.units[self._row + ahead, self._unit, COOLDOWN] for ahead in (0, 1)
        )
        fired = after > np.maximum(before - self._usual_fall(before, after), 0) + 0.02
        return np.where(self._lives & (self._unit < self._logs.n_allies), fired, -1)

    def _usual_fall(self, before: Floats, after: Floats) -> Floats:
        """[option]: how far a cooldown of the unit's kind falls in a step without a shot."""
        kinds, falling = self._options.kinds[:, 0], (after > 0) & (after < before)
        falls = np.ones(len(self._physics.heals), np.float32)
        for kind in np.unique(kinds[falling]):
            falls[kind] = np.quantile((before - after)[falling & (kinds == kind)], 0.9)
        return falls[kinds]

    @torch.no_grad()
    def _chains(self, networks: UnitNetworks, firing: Floats) -> tuple[Chains, Floats]:
        """Also returns the probability of a hit if both units live, [option, phase]."""
        physics, options, known = self._physics, self._options, self._known
        kinds = options.kinds[:, 0]
        features, both_kinds, move, most_hits = (
            torch.as_tensor(each, device=networks.first.weight.device)
            for each in (options.features, options.kinds, options.move, physics.most_hits[kinds])
        )
        inputs = networks.inputs(features, both_kinds)
        prediction = networks.predict(inputs)
        if known == "nothing":
            hits = np.tile([0.6, 0.3, 0.1], (len(kinds), PHASES, 1))
            hits *= np.arange(COUNTS) <= physics.most_hits[kinds, None, None]
            moved = np.ones((len(kinds), 2))
        else:
            hits = prediction.log_hits(most_hits).exp().cpu().numpy().astype(np.float64, order="C")
            moved = prediction.log_move(move).clamp(min=-30).exp().cpu().numpy() + 0.003
        hit_chance = hits[..., 1] + hits[..., 2]

        # A hit is less likely if the target dies, since others may have killed it first.
        lands = np.where(
            physics.explodes[kinds], ~self._lives, np.where(self._lives, 1, physics.last_hit)
        )
        lands = lands * (options.target != NOBODY) * np.where(self._target_dies, 0.7, 1)
        hits *= lands[:, None, None]
        hits[..., 0] = np.maximum(1 - hit_chance * lands[:, None], 1e-4)
        hits *= np.where(self._lives[:, None], moved, 1)[:, None, [0, 1, 1]]
        watched = np.flatnonzero(self._fired >= 0)
        jumps = firing[kinds[watched]]
        hits[watched] *= np.where(self._fired[watched, None, None], jumps, 1 - jumps)

        if known == "all":
            keep = prediction.keep_logit.clamp(-12, 12).sigmoid().cpu().numpy().astype(np.float64)
            pick = networks.pick_logits(inputs).cpu().numpy().astype(np.float64)
        else:  # nearer targets are likelier, and so is having none when all are far
            farther, distance = (
                options.features[:, NAMES.index(n)] for n in ("farther", "distance")
            )
            idle = 2 * (5.0 * distance - physics.reach.max() - 1)
            keep, pick = (
                np.full(len(kinds), 0.7),
                np.where(options.target == NOBODY, idle, -3 * farther),
            )
        pick = pick - np.maximum.reduceat(pick, self._turns.start)[options.turn]
        pick = np.exp(np.maximum(pick, -12), dtype=np.float64)
        pick /= np.add.reduceat(pick, self._turns.start)[options.turn]
        return Chains(
            options.previous, keep * np.where(self._target_dies, 0.5, 1), pick, hits
        ), hit_chance

    def _victims(self, splash: Bystanders | None) -> Victims:
        """With `splash`, what that explains is taken off each loss."""
        physics, logs, options = self._physics, self._logs, self._options
        n_units = logs.units.shape[1]
        aiming = np.flatnonzero(options.target != NOBODY)
        cells = self._row[aiming] * n_units + options.target[aiming]
        order = cells.argsort(kind="stable")
        cells, starts, counts = np.unique(cells[order], return_index=True, return_counts=True)
        aiming, (row, victim) = aiming[order], np.divmod(cells, n_units)

        kind, before, after = (
            logs.kinds[row, victim],
            logs.units[row, victim],
            logs.units[row + 1, victim],
        )
        change = before - after
        loss = change[:, HEALTH] + physics.shield_worth[kind] * np.maximum(change[:, SHIELD], 0)
        sizes = np.where(physics.health_damage > 0, physics.health_damage, np.inf)
        cell = sizes.min(0)[kind] / _CELLS_PER_HIT
        splashed: Doubles = splash.expected(cells) if splash else np.zeros(len(cells))
        damage = physics.health_damage[tuple(options.kinds[aiming].T)] / cell.repeat(counts)
        return Victims(
            aiming,
            damage.round().astype(np.int64),
            np.append(starts, len(aiming)),
            (loss - splashed) / cell,
            0.8 + (0.05 * abs(loss) + 0.5 * splashed) / cell,
            (after[:, HEALTH] <= 0).astype(np.int64) - (after[:, HEALTH] >= 1),
        )

    def _bystanders(self, paths: Paths) -> Bystanders:
        hit = paths.option[paths.hits > 0]
        who = self._row[hit], self._unit[hit], self._options.target[hit]
        return Bystanders(self._physics, self._logs, *who, paths.hits[paths.hits > 0])

    def _aimed_at(self) -> Integers:
        """The units that an ally targets, or did a step ago, as row * units + unit."""
        aims = (self._unit < self._logs.n_allies) & (self._options.target != NOBODY)
        n_units = self._logs.units.shape[1]
        now = self._row[aims] * n_units + self._options.target[aims]
        return np.append(now, now + n_units)  # a missile may land after its shooter has turned

    def _labels(self, paths: Paths, hit_chance: Floats) -> Labels:
        turns, options, chosen = self._turns, self._options, paths.option
        lives, explodes = self._lives[chosen], self._physics.explodes[options.kinds[chosen, 0]]
        hits_count = (options.target[chosen] != NOBODY) & (~self._target_dies[chosen] | explodes)
        acted, dying = lives | explodes, ~lives & hits_count & ~explodes

        # The option of each turn that has the previous turn's target.
        is_old = (options.previous >= 0) & (
            options.previous == chosen[turns.previous[options.turn]]
        )
        held = np.flatnonzero(is_old & ~self._target_dies)
        # A unit whose target dies in this step picks among the others.
        is_gone = is_old & self._target_dies
        picks = (paths.kept == 0) & (turns.unit >= self._logs.n_allies) & ~is_gone[chosen]
        offered = turns.start[picks, None] + np.arange((turns.stop - turns.start).max())
        offered[offered >= turns.stop[picks, None]] = -1
        offered[is_gone[offered]] = -1

        used = np.zeros(len(options.turn), bool)
        used[chosen] = used[held] = used[offered] = True
        number = used.cumsum() - 1
        return Labels(
            options.features[used],
            options.kinds[used],
            acted=number[chosen[acted]],
            phase=paths.phase[acted],
            hits=paths.hits[acted],
            hits_count=hits_count[acted],
            move=(options.move[chosen] * lives[:, None])[acted],
            fired=self._fired[chosen[acted]],
            held=number[held],
            kept=paths.kept[options.turn[held]],
            offered=np.where(offered < 0, -1, number[offered]),
            picked=(chosen - turns.start)[picks],
            last_hits=np.stack([paths.hits > 0, hit_chance], 1)[dying],
            splash=self._bystanders(paths).evidence(self._aimed_at())[None],
        )
