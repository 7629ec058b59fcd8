"""Playing the simulator through the game's own orders, as replays and stand-ins give them."""

import numpy as np
from numpy.typing import NDArray

from sd_cql.envs.smac.simulator.compiled import kernel
from sd_cql.envs.smac.simulator.orders import order_move, order_stop, order_target
from sd_cql.envs.smac.simulator.ticks import advance
from sd_cql.envs.smac.simulator.unit import Units
from sd_cql.envs.smac.simulator.world import Worlds

KEEP, HALT, WALK, ATTACK = range(4)
ORDER = np.dtype([("kind", "i8"), ("target", "i8"), ("x", "f8"), ("y", "f8")])


@kernel
def play_orders(worlds: Worlds, battles: Units, orders: NDArray[np.void], ticks: int) -> None:
    """Give ORDER records, [battle, ally], to the allies in creation order; then run some ticks."""
    for battle in range(len(battles)):
        units = battles[battle]
        for index in range(orders.shape[1]):
            order = orders[battle, index]
            if order.kind == HALT:
                order_stop(units[index])
            elif order.kind == WALK:
                order_move(units[index], order.x, order.y)
            elif order.kind == ATTACK and units[order.target].health > 0:
                order_target(units, units[index], order.target)
        advance(worlds[0], units, ticks)
