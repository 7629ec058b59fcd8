"""Who hit whom: forward-backward along each unit's turns, and belief propagation between units.

The logs show neither an enemy's target nor any hit. Each unit is a hidden Markov chain over its
target and its weapon's phase. The chains are coupled only by the health that each target lost.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sd_cql.envs.smac.world_model.compiled import compiled, inlined
from sd_cql.envs.smac.world_model.options import Turns
from sd_cql.envs.smac.world_model.units import MOST_HITS, NEXT_PHASE, PHASES, RESTED, Integers

Doubles = NDArray[np.float64]
COUNTS = MOST_HITS + 1  # 0, 1 or 2 hits
_GRID = 128  # cells of the total damage to one unit in one step
_UNEXPLAINED = 1e-4  # the likelihood of a change that no hits explain


class Chains(NamedTuple):
    """The model's probabilities for each option."""

    previous: Integers  # as in `Options`
    keep: Doubles  # [option]: of keeping this target, if it was the last one
    pick: Doubles  # [option]: of picking it anew
    hits: Doubles  # [option, phase, hits], times the likelihood of what the unit itself showed


class Victims(NamedTuple):
    """The options that share a target in one step, and what the target lost, in grid cells."""

    options: Integers  # grouped by victim
    damage: Integers  # of one hit, for each of `options`; negative for a heal
    starts: Integers  # [victim + 1]: where each group starts in `options`
    loss: Doubles  # [victim]
    deviation: Doubles  # [victim]: how far the hits may miss `loss`
    bound: Integers  # [victim]: 1 if it died, so more damage fits too; -1 if it ends unhurt


class Paths(NamedTuple):
    """One draw of what happened in each turn."""

    option: Integers
    phase: Integers
    hits: Integers
    kept: Integers  # 1 if the unit kept its target, 0 if it picked one


class _Beliefs(NamedTuple):
    before: Doubles  # [option, phase]: filtered, before the turn's evidence
    after: Doubles  # [option, phase]: filtered, after it
    future: Doubles  # [option, phase]: the likelihood of all later evidence
    message: Doubles  # [option, hits]: the likelihood of its target's loss
    posterior: Doubles  # [option, hits]


def draw_paths(turns: Turns, chains: Chains, victims: Victims, passes: int, seed: int) -> Paths:
    """Draw each unit's targets and hits from their approximate posterior."""
    count = len(chains.keep)
    beliefs = _Beliefs(*np.zeros((3, count, PHASES)), *np.ones((2, count, COUNTS)))
    most = np.diff(victims.starts).max(initial=0)
    sums, priors, scratch = (
        np.zeros((2, most + 1, _GRID)),
        np.zeros((most, COUNTS)),
        np.zeros(PHASES),
    )
    for number in range(passes):
        _forward(turns, chains, beliefs, scratch)
        _backward(turns, chains, beliefs, scratch)
        _explain_losses(victims, beliefs, sums[0], sums[1], priors, number > 0)
    _forward(turns, chains, beliefs, scratch)
    paths = Paths(*np.full((4, len(turns.row)), -1))
    _sample(turns, chains, beliefs, paths, seed)
    return paths


@compiled
def _forward(turns: Turns, chains: Chains, beliefs: _Beliefs, free: Doubles) -> None:
    """`free` is the probability, by phase, that the unit picks a target in this turn."""
    for turn in range(len(turns.row)):
        start, stop, last = turns.start[turn], turns.stop[turn], turns.previous[turn]
        free[:] = 0
        if last < 0:
            free[RESTED] = 1
        else:
            for option in range(turns.start[last], turns.stop[last]):
                for phase in range(PHASES):
                    free[phase] += beliefs.after[option, phase]
        for option in range(start, stop):
            earlier = chains.previous[option]
            for phase in range(PHASES):
                kept = beliefs.after[earlier, phase] * chains.keep[option] if earlier >= 0 else 0.0
                beliefs.before[option, phase], beliefs.after[option, phase] = kept, 0
                free[phase] -= kept
        total = 1e-300
        for option in range(start, stop):
            for phase in range(PHASES):
                beliefs.before[option, phase] += max(free[phase], 0) * chains.pick[option]
                for hits in range(COUNTS):
                    weight = beliefs.before[option, phase] * _evidence(
                        chains, beliefs, option, phase, hits
                    )
                    beliefs.after[option, NEXT_PHASE[phase, hits]] += weight
                    total += weight
        for option in range(start, stop):
            for phase in range(PHASES):
                beliefs.after[option, phase] /= total


@compiled
def _backward(turns: Turns, chains: Chains, beliefs: _Beliefs, picked: Doubles) -> None:
    """`picked` is the likelihood, by phase, of the evidence from this turn on, after a pick."""
    beliefs.future[:] = 1
    for turn in range(len(turns.row) - 1, -1, -1):
        start, stop, last = turns.start[turn], turns.stop[turn], turns.previous[turn]
        picked[:] = 0
        total = 1e-300
        for option in range(start, stop):
            beliefs.posterior[option] = 0
            for phase in range(PHASES):
                onwards = 0.0
                for hits in range(COUNTS):
                    weight = _evidence(chains, beliefs, option, phase, hits)
                    weight *= beliefs.future[option, NEXT_PHASE[phase, hits]]
                    beliefs.posterior[option, hits] += weight * beliefs.before[option, phase]
                    onwards += weight
                total += onwards * beliefs.before[option, phase]
                picked[phase] += onwards * chains.pick[option]
                beliefs.before[option, phase] = onwards  # the next forward pass rewrites it
        for option in range(start, stop):
            for hits in range(COUNTS):
                beliefs.posterior[option, hits] /= total
        if last < 0:
            continue
        for earlier in range(turns.start[last], turns.stop[last]):
            for phase in range(PHASES):
                beliefs.future[earlier, phase] = picked[phase] / total
        for option in range(start, stop):
            earlier, keep = chains.previous[option], chains.keep[option]
            for phase in range(PHASES if earlier >= 0 else 0):
                mixed = keep * beliefs.before[option, phase] + (1 - keep) * picked[phase]
                beliefs.future[earlier, phase] = mixed / total


@inlined
def _evidence(chains: Chains, beliefs: _Beliefs, option: int, phase: int, hits: int) -> float:
    return float(chains.hits[option, phase, hits] * beliefs.message[option, hits])


@compiled
def _explain_losses(
    victims: Victims,
    beliefs: _Beliefs,
    so_far: Doubles,
    to_come: Doubles,
    priors: Doubles,
    damped: bool,
) -> None:
    """Tell each option how well each count of its hits explains its target's loss.

    `so_far[i]` is the distribution of the damage by the first i attackers. `to_come[i]` is the
    likelihood of the loss, given that damage. Cell `zero` stands for none, and leaves room to heal.
    """
    for victim in range(len(victims.loss)):
        start, count = victims.starts[victim], victims.starts[victim + 1] - victims.starts[victim]
        zero = largest = 0
        for i in range(count):
            option, damage = victims.options[start + i], victims.damage[start + i]
            zero, largest = min(zero + max(-damage, 0), _GRID // 4), max(largest, damage)
            posterior, message = beliefs.posterior[option], beliefs.message[option]
            priors[i, 0] = total = max(1 - posterior[1] - posterior[2], 1e-6)
            for hits in range(1, COUNTS):
                priors[i, hits] = posterior[hits] / message[hits]
                total += priors[i, hits]
            for hits in range(COUNTS):
                priors[i, hits] /= total

        loss, deviation, bound = (
            victims.loss[victim],
            victims.deviation[victim],
            victims.bound[victim],
        )
        room = 4 * largest if bound > 0 else 4 * deviation + 1
        top = int(min(max(2 * zero + loss + room, zero + 1), _GRID - 1))
        for cell in range(top + 1):
            excess = cell - zero - loss
            fit = np.exp(-min((excess / deviation) ** 2 / 2, 30.0))
            if bound > 0 and excess > 0:  # nobody hits a dead unit, so overkill is short
                fit = np.exp(-3 * max(excess / max(largest, 1) - 1, 0))
            to_come[count, cell] = _UNEXPLAINED + (1 if bound < 0 and excess < 0 else fit)
            so_far[0, cell] = cell == zero
        for i in range(count - 1, 0, -1):
            damage = victims.damage[start + i]
            for cell in range(top + 1):
                to_come[i, cell] = 0
                for hits in range(COUNTS):
                    reached = min(max(cell + hits * damage, 0), top)
                    to_come[i, cell] += priors[i, hits] * to_come[i + 1, reached]
        for i in range(count):
            option, damage = victims.options[start + i], victims.damage[start + i]
            so_far[i + 1, : top + 1] = 0
            without = 0.0
            for hits in range(COUNTS):
                likelihood = 0.0
                for cell in range(top + 1):
                    reached = min(max(cell + hits * damage, 0), top)
                    likelihood += so_far[i, cell] * to_come[i + 1, reached]
                    so_far[i + 1, reached] += so_far[i, cell] * priors[i, hits]
                without = without if hits else likelihood
                ratio = min(max(likelihood / without, 1e-4), 1e4)
                old = beliefs.message[option, hits]
                beliefs.message[option, hits] = np.sqrt(old * ratio) if damped else ratio


@compiled
def _sample(turns: Turns, chains: Chains, beliefs: _Beliefs, paths: Paths, seed: int) -> None:
    """Backwards. On reaching a turn, `paths` holds its option and the phase that followed it."""
    np.random.seed(seed)
    for turn in range(len(turns.row) - 1, -1, -1):
        if paths.option[turn] < 0:  # the unit's last turn
            total = 0.0
            paths.option[turn], paths.phase[turn] = turns.start[turn], RESTED
            for option in range(turns.start[turn], turns.stop[turn]):
                for phase in range(PHASES):
                    total += beliefs.after[option, phase]
                    if _replaces(beliefs.after[option, phase], total):
                        paths.option[turn], paths.phase[turn] = option, phase

        option, following, total = paths.option[turn], paths.phase[turn], 0.0
        paths.hits[turn] = 0
        for phase in range(PHASES):
            for hits in range(COUNTS):
                if NEXT_PHASE[phase, hits] == following:
                    weight = beliefs.before[option, phase] * _evidence(
                        chains, beliefs, option, phase, hits
                    )
                    total += weight
                    if _replaces(weight, total):
                        paths.phase[turn], paths.hits[turn] = phase, hits

        last, phase, earlier = turns.previous[turn], paths.phase[turn], chains.previous[option]
        paths.kept[turn] = 0
        if last < 0:
            continue
        total = beliefs.after[earlier, phase] * chains.keep[option] if earlier >= 0 else 0.0
        paths.option[last], paths.phase[last], paths.kept[turn] = earlier, phase, earlier >= 0
        for old in range(turns.start[last], turns.stop[last]):
            weight = beliefs.after[old, phase] * chains.pick[option]
            for same in range(turns.start[turn], turns.stop[turn]):
                if chains.previous[same] == old:
                    weight *= 1 - chains.keep[same]
            total += weight
            if _replaces(weight, total):
                paths.option[last], paths.kept[turn] = old, 0


@inlined
def _replaces(weight: float, total: float) -> bool:
    """Reservoir sampling: whether the latest candidate replaces the one drawn so far."""
    return bool(weight > 0 and np.random.random() * total <= weight)
