"""A scripted team for the battle maps: form a line, focus fire, fall back when hurt.

Each agent decides from its own last two observations and its last action, by rules that know
neither its id nor the order of the other units, so a policy cloned from it can carry over to other
team sizes.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sd_cql.components.layout import Layout
from sd_cql.envs.base import Environment, Step, Task
from sd_cql.envs.smac.maps import FIXED_ACTIONS
from sd_cql.envs.smac.scenarios import ATTACK_RANGE, SIGHT_RANGE
from sd_cql.envs.smac.sight import Flags, Floats, Units, units_seen

_STOP, _NORTH, _SOUTH, _EAST, _WEST = range(FIXED_ACTIONS.index("stop"), len(FIXED_ACTIONS))
_FIRST_ATTACK = len(FIXED_ACTIONS)
_MELEE_RANGE = 2.5
_ENEMY_RANGE = 5.75  # of a marine, between centres
_TILT = 1e-3  # settles ties by position, which would otherwise be settled by id


class Tactics(NamedTuple):
    """One unit type's weights, found by a search in the simulator. Lengths are in map units."""

    # The target is the enemy in range with the least life plus these:
    target_distance: float  # per unit of distance from the agent
    target_team_distance: float  # per unit of distance from the team's centre
    target_zealot: float
    # The agent falls back when these add up to more than zero:
    retreat: float
    retreat_wounded: float  # times the share of its life lost
    retreat_weaker: float  # times the healthiest ally's lead in life
    retreat_close: float  # per unit that the nearest enemy is inside attack range
    retreat_exposed: float  # per unit (at most 1) that it is nearer that enemy than any ally
    retreat_outnumbered: float  # times (enemies - allies) / (enemies + allies), of those in sight
    retreat_target_life: float
    retreat_melee: float  # with a zealot upon it
    # Before the fight:
    lane: float  # it steps aside if an ally stands ahead within this of its own y
    room: float  # but only while the enemy is farther than this
    lag: float  # it moves up if the team's centre is this far ahead
    # Finer points, which only an outnumbered team needs:
    lead: float = np.inf  # before the fight, it steps back if this far ahead of the team's centre
    target_hurt: float = 0
    retreat_hurt: float = 0
    retreat_just_hit: float = 0  # times the share of its life lost in the last step
    retreat_just_fired: float = 0
    retreat_weakest: float = 0  # if no ally has less life
    retreat_under_fire: float = 0  # per enemy that can shoot it
    retreat_covered: float = 0  # if the nearest enemy can shoot an ally too


MARINE = Tactics(0, 0.4, 0, -2.95, 2.4, 3.3, 0.4, 1, 10.4, -1.65, 0, 0.45, 6.2, 0.5)
OUTNUMBERED_MARINE = Tactics(
    *(-0.01, 0.97, 0, -5.75, 3.32, 8.66, 0.23, 1.3, -1.04, -1.31, 0, 0.32, 5.97, 1.58),
    *(0.39, -1.08, -5.27, 10.58, 2.84, 1.2, 0.11, -2.58),
)
STALKER = Tactics(-0.1, -0.05, 0.1, -3.5, 1.2, 2.2, 0.7, 0.7, 1.4, -0.7, 1.1, 0.65, 6, 0.05)
ZEALOT = Tactics(0.75, -0.05, -0.3, -4.25, 1.7, 0.7, -0.3, 1, 2.85, -0.45, 0.6, 0.85, 6.6, 0.35)


def noise_levels(task: Task, quality: str, count: int) -> NDArray[np.float64]:
    """The noise of each of `count` episodes of expert, medium or medium-replay quality."""
    # An outnumbered team has no margin for mistakes: the usual noise would lose every battle.
    medium = 0.05 if task.layout.n_enemies > task.layout.n_agents else 0.17
    if quality == "medium-replay":  # improves as it goes, like a replay buffer
        return np.linspace(medium + 0.25, medium, count)
    return np.full(count, {"expert": 0.0, "medium": medium}[quality])


class ScriptedTeam:
    """Plays marines, or stalkers and zealots, at any team size.

    `noise` is the chance that an agent takes a uniformly drawn available action instead of the
    script's: one number, or one for each episode of the batch.
    """

    def __init__(self, noise: ArrayLike = 0.0, seed: int = 0) -> None:
        self._noise = np.asarray(noise, np.float64).reshape(-1, 1)
        self._rng = np.random.default_rng(seed)

    def reset(self, env: Environment) -> None:
        self._layout = env.task.layout
        self._last: tuple[Floats, NDArray[np.int64]] | None = None

    def act(self, step: Step) -> NDArray[np.int64]:
        living = step.avail_actions[..., _STOP] & ~step.done[:, None]
        actions = np.zeros(living.shape, np.int64)
        last_obs, last_actions = self._last or (step.obs, actions)
        going_on = ~step.first[:, None]
        actions[living] = decide(
            self._layout,
            step.obs[living],
            step.avail_actions[living],
            last_life=units_seen(last_obs[living], self._layout, "own").life[0],
            just_fired=(going_on & (last_actions >= _FIRST_ATTACK))[living],
        )
        lapsed = living & (self._rng.random(living.shape) < self._noise)
        available = step.avail_actions[lapsed]
        actions[lapsed] = np.where(available, self._rng.random(available.shape), -1).argmax(axis=1)
        self._last = step.obs, actions.copy()
        return actions


def decide(
    layout: Layout, obs: Floats, available: Flags, last_life: Floats, just_fired: Flags
) -> NDArray[np.int64]:
    """The action of each living agent. Every array has one row per agent."""
    own, enemies, allies = (units_seen(obs, layout, kind) for kind in ("own", "enemy", "ally"))
    tactics = _tactics(own, layout)
    agents = np.arange(len(obs))
    life, team_size, enemies_seen = own.life[0], allies.seen.sum(0) + 1, enemies.seen.sum(0)
    centre_x, centre_y = allies.x.sum(0) / team_size, allies.y.sum(0) / team_size

    # With nobody in sight, the enemy is taken to be where it starts: to the east.
    distances = enemies.distance_to(0, 0).clip(max=SIGHT_RANGE + 1)
    nearest = (distances + _TILT * enemies.y).argmin(axis=0), agents
    threat_x = np.where(enemies_seen > 0, enemies.x[nearest], SIGHT_RANGE)
    threat_y, distance = enemies.y[nearest], distances[nearest]
    allies_distance = allies.distance_to(threat_x, threat_y).min(axis=0, initial=np.inf)

    attackable = available.T[_FIRST_ATTACK:]
    costs = (
        enemies.life
        + tactics.target_distance * distances
        + tactics.target_team_distance * np.hypot(enemies.x - centre_x, enemies.y - centre_y)
        + tactics.target_zealot * enemies.zealot
        + tactics.target_hurt * (enemies.life < 1)
        + _TILT * enemies.y
    )
    target = np.where(attackable, costs, np.inf).argmin(axis=0)

    urge_to_retreat = (
        tactics.retreat
        + tactics.retreat_wounded * (1 - life)
        + tactics.retreat_weaker * (allies.life.max(axis=0, initial=0) - life)
        + tactics.retreat_close * (ATTACK_RANGE - distance).clip(max=2)
        + tactics.retreat_exposed * (allies_distance - distance).clip(-1, 1)
        + tactics.retreat_outnumbered * (enemies_seen - team_size) / (enemies_seen + team_size)
        + tactics.retreat_target_life * enemies.life[target, agents]
        + tactics.retreat_melee * (enemies.zealot[nearest] & (distance < _MELEE_RANGE))
        + tactics.retreat_hurt * (life < 1)
        + tactics.retreat_just_hit * (last_life - life).clip(min=0)
        + tactics.retreat_just_fired * just_fired
        + tactics.retreat_weakest * ~(allies.seen & (allies.life < life)).any(axis=0)
        + tactics.retreat_under_fire * (distances < _ENEMY_RANGE).sum(axis=0)
        + tactics.retreat_covered * (allies_distance < _ENEMY_RANGE)
    )
    in_range = attackable.any(axis=0)
    anyone_hurt = (life < 1) | (allies.seen & (allies.life < 1)).any(axis=0)
    fighting = anyone_hurt | ((enemies_seen > 0) & (allies_distance < ATTACK_RANGE))
    blocked = (allies.seen & (allies.x > 0.3) & (abs(allies.y) < tactics.lane)).any(axis=0)

    rules = [  # the first that applies wins
        (
            in_range & (team_size > 1) & (urge_to_retreat > 0),
            _walk(-threat_x, -threat_y, available),
        ),
        (in_range, _FIRST_ATTACK + target),
        (fighting, _walk(threat_x, threat_y, available)),
        (blocked & (distance > tactics.room), np.where(centre_y > _TILT, _SOUTH, _NORTH)),
        ((centre_x < -tactics.lead) & (distance > tactics.room), np.full(len(obs), _WEST)),
        ((centre_x > tactics.lag) & (distance > tactics.room + 1.5), np.full(len(obs), _EAST)),
    ]
    actions = np.select([when for when, _ in rules], [action for _, action in rules], _STOP)
    return np.where(available[agents, actions], actions, _STOP)


def _tactics(own: Units, layout: Layout) -> Tactics:
    """The weights; where unit types are mixed, each is an array of one entry per agent."""
    if not any("is_zealot" in block.features for block in layout.family.observation):
        return OUTNUMBERED_MARINE if layout.n_enemies > layout.n_agents else MARINE
    return Tactics(*np.where(own.zealot[0, :, None], ZEALOT, STALKER).T)


def _walk(x: Floats, y: Floats, available: Flags) -> NDArray[np.int64]:
    """The available move that goes farthest along (x, y)."""
    progress = np.where(available.T[_NORTH:_FIRST_ATTACK], [y, -y, x, -x], -np.inf)
    return np.asarray(_NORTH + progress.argmax(axis=0))
