"""The rules of navigation, for a batch of grids. Cells are counted from 0."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching

from sd_cql.envs.navigation.tasks import MOVES, REACH, Cells


def sample_initial_states(
    seed: np.random.SeedSequence, n_grids: int, n_agents: int, side: int
) -> tuple[Cells, Cells]:
    """Agents on distinct cells, and landmarks on distinct cells that no agent covers.

    A grid whose agents leave too few cells is drawn again. No grid depends on `n_grids`.
    """
    agents, landmarks = np.empty((2, n_grids, n_agents, 2), np.int64)
    waiting = np.arange(n_grids)
    while len(waiting):
        generator = np.random.default_rng(seed.spawn(1)[0])
        uniforms = generator.random((waiting[-1] + 1, 2, side, side), np.float32)[waiting]
        agents[waiting] = _lowest(uniforms[:, 0], n_agents)
        near = abs(agents[waiting, ..., None] - np.arange(side)) <= REACH
        covered = near[:, :, 0].swapaxes(1, 2) @ near[:, :, 1]  # [grid, row, column]
        landmarks[waiting] = _lowest(uniforms[:, 1] + covered, n_agents)
        waiting = waiting[(~covered).sum(axis=(1, 2)) < n_agents]
    return agents, landmarks


def available_moves(agents: Cells, side: int) -> NDArray[np.bool_]:
    """The actions that stay on the grid, [grid, agent, action]."""
    targets = agents[:, :, None] + MOVES
    inside = (targets >= 0) & (targets < side)
    return np.asarray(inside[..., 0] & inside[..., 1])


def move(agents: Cells, actions: NDArray[np.int64]) -> Cells:
    """Agents that want the same cell all stay put.

    That is settled once, as in ODIS's data: another agent can walk onto a blocked one's cell.
    """
    targets = agents + MOVES[actions]
    alone = _within(targets, targets, 0).sum(axis=2) == 1
    return np.where(alone[..., None], targets, agents)


def solved(agents: Cells, landmarks: Cells) -> NDArray[np.bool_]:
    """Whether every landmark can be given an agent of its own that covers it, [grid]."""
    n_grids, n_agents, _ = agents.shape
    grid, agent, landmark = np.nonzero(_within(agents, landmarks, REACH))
    # One graph holds all grids, so that one call matches them all.
    edges = grid * n_agents + agent, grid * n_agents + landmark
    graph = csr_array((np.ones(len(grid), bool), edges), shape=(n_grids * n_agents,) * 2)
    partners = maximum_bipartite_matching(graph).reshape(n_grids, n_agents)
    return np.asarray((partners >= 0).all(axis=1))


def _within(these: Cells, those: Cells, distance: int) -> NDArray[np.bool_]:
    """Which pairs are at most `distance` rows and columns apart, [grid, this, that]."""
    near = abs(these[:, :, None] - those[:, None]) <= distance
    return np.asarray(near[..., 0] & near[..., 1])


def _lowest(uniforms: NDArray[np.float32], count: int) -> Cells:
    """The cells of the lowest uniforms, [grid, row, column], in rising order."""
    order = uniforms.reshape(len(uniforms), -1).argsort(axis=1, kind="stable")[:, :count]
    return np.stack(np.divmod(order, uniforms.shape[2]), axis=-1)
