"""Real games as the orders given and the positions seen, with units in creation order."""

from dataclasses import dataclass

import h5py
import numpy as np

from benchmarks.fidelity import orders as game_orders
from sd_cql.envs.smac.scenarios import read_table
from sd_cql.envs.smac.simulator import orders
from sd_cql.envs.smac.simulator.observation import MAP_CENTRE, MAP_SCALE
from sd_cql.envs.smac.simulator.unit import RESOLUTION

STALLED_EPISODE = 1885  # the game hung, and the episode ends with both sides alive


@dataclass
class Games:
    """Real episodes of one map. Whatever the source does not reveal is NaN."""

    name: str
    lengths: np.ndarray  # [episode], in steps
    orders: np.ndarray  # [episode, step, ally], ORDER records
    positions: np.ndarray  # [episode, step, unit, 2], before the step's orders
    health: np.ndarray | None = None  # [episode, step, unit]
    cooldown: np.ndarray | None = None  # [episode, step, ally]
    death_tick: np.ndarray | None = None  # [episode, unit]; -1 for a survivor
    killer: np.ndarray | None = None  # [episode, unit]


def recorded_part(data):
    """The file of ODIS's 3m-medium dataset."""
    return next((data / "dataset/3m/medium").glob("*/part_0.h5"))


def recorded_games(data, episodes=None):
    """ODIS's recorded 3m episodes, whose states show every position and health."""
    with h5py.File(recorded_part(data)) as part:
        state, actions = part["state"][:episodes].astype(float), part["actions"][:episodes, ..., 0]
        lengths = part["filled"][:episodes, :, 0].sum(axis=1) - 1
    sound = np.arange(len(lengths)) != STALLED_EPISODE
    state, actions, lengths = state[sound], actions[sound], lengths[sound]

    marine = read_table("units.yaml")["marine"]
    allies = state[..., :12].reshape(*actions.shape, 4)
    enemies = state[..., 12:21].reshape(*actions.shape, 3)
    units = np.concatenate([allies[..., [0, 2, 3]], enemies], axis=2)
    health = np.rint(units[..., 0] * marine["max_health"])
    positions = np.rint((units[..., 1:] * MAP_SCALE + MAP_CENTRE) * RESOLUTION) / RESOLUTION
    positions[health == 0] = np.nan

    # A side is created as its centre unit, the southern one, then the eastern one.
    start = positions[:, 0].reshape(-1, 2, 3, 2)
    southern = start[..., 1] == start[..., 1].min(axis=2, keepdims=True)
    eastern = start[..., 0] == start[..., 0].max(axis=2, keepdims=True)
    roster = (southern + 2 * eastern + [[0], [3]]).reshape(-1, 6)

    given = np.zeros(actions.shape, game_orders.ORDER)
    first_actions = [orders.STOP, orders.FIRST_MOVE, orders.FIRST_ATTACK]
    kinds = np.array([game_orders.KEEP, game_orders.HALT, game_orders.WALK, game_orders.ATTACK])
    given["kind"] = kinds[np.digitize(actions, first_actions)]
    enemy = (actions - orders.FIRST_ATTACK).clip(0)
    given["target"] = np.take_along_axis(roster[:, None, 3:], enemy, axis=2)
    direction = np.array(orders.DIRECTIONS)[(actions - orders.FIRST_MOVE).clip(0, 3)]
    goals = positions[:, :, :3] + orders.MOVE_DISTANCE * direction
    given["x"], given["y"] = goals[..., 0], goals[..., 1]

    slots = np.argsort(roster, axis=1)[:, None]
    return Games(
        name="3m",
        lengths=lengths,
        orders=np.take_along_axis(given, slots[..., :3], axis=2),
        positions=np.take_along_axis(positions, slots[..., None], axis=2),
        health=np.take_along_axis(health, slots, axis=2),
        cooldown=np.take_along_axis(allies[..., 1], slots[..., :3], 2) * marine["cooldown_scale"],
    )


def replayed_games(path):
    """A decoded replay, which shows deaths, and positions only where an order reveals them."""
    with np.load(path) as replay:
        given = np.zeros(replay["kind"].shape, game_orders.ORDER)
        kinds = np.array([game_orders.KEEP, game_orders.HALT, game_orders.WALK, game_orders.ATTACK])
        given["kind"], given["target"] = kinds[replay["kind"]], replay["attack_target"]
        given["x"], given["y"] = np.moveaxis(replay["move_target"], -1, 0)
        return Games(
            name=path.stem.split("_")[0],
            lengths=replay["length"],
            orders=given,
            positions=replay["pos"].astype(float),
            death_tick=replay["death_loop"],
            killer=replay["killer"],
        )
