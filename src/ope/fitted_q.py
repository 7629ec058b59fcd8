"""Fitted Q evaluation (Le et al., 2019) of undiscounted return, linear in given features."""

import numpy as np
from numpy.typing import NDArray

from sd_cql.components.episodes import Episodes

Floats = NDArray[np.float64]


def fitted_value(episodes: Episodes, logged: Floats, chosen: Floats, ridge: float = 1e-5) -> float:
    """A policy's mean Q at the episodes' first states.

    `logged` and `chosen` are [row, feature]: the features of each state with the logged action, and
    with the policy's. Each round fits Q to the reward plus the last round's Q at the next state.
    """
    rows = episodes.step_rows
    goes_on = ~np.isin(rows + 1, episodes.starts + episodes.lengths)
    inputs = logged[rows]
    # A final row holds the reward of a last step whose outcome was not logged.
    reward = episodes.reward[rows] + episodes.reward[rows + 1] * ~goes_on
    targets = np.column_stack([reward, chosen[rows + 1] * goes_on[:, None]])
    gram = inputs.T @ inputs + ridge * len(rows) * np.eye(inputs.shape[1])
    fit = np.linalg.solve(gram, inputs.T @ targets)  # every round's regression, solved once
    weights = np.zeros(len(fit))
    for _ in range(episodes.lengths.max()):
        weights = fit[:, 0] + fit[:, 1:] @ weights
    return float((chosen[episodes.starts] @ weights).mean())
