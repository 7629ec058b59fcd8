"""What a dataset's rewards say: their scale, and which way of playing earns more."""

import dataclasses

import numpy as np
from numpy.typing import NDArray

from sd_cql.components.episodes import Episodes

LARGEST_RETURN = 20  # the scale on which the weights of the losses were chosen
_OPENING_STEPS, _SMALLEST_GROUP = 2, 5


def normalised(episodes: Episodes, by: Episodes | None = None) -> Episodes:
    """With rewards scaled so that the largest return from any step on, here or in `by`, is 20.

    Rewards are not shifted, since that would change which episode length is best.
    """
    largest = np.abs((by or episodes).returns_to_go).max() or LARGEST_RETURN
    reward = episodes.reward.astype(np.float64) * (LARGEST_RETURN / largest)
    return dataclasses.replace(episodes, reward=reward.astype(np.float32))


def opening_returns(episodes: Episodes) -> NDArray[np.float64]:
    """For each episode, the mean return of those with the same first two joint actions.

    That tells a good team's episodes from a poor team's lucky ones, if the teams open differently.
    An episode with too few like it takes the mean for its first action, or else that of all.
    """
    returns = episodes.returns
    means, groups = np.full_like(returns, returns.mean()), np.zeros_like(episodes.lengths)
    for time in range(_OPENING_STEPS):
        actions = episodes.actions[episodes.starts + np.minimum(time, episodes.lengths - 1)]
        keys = np.column_stack([groups, actions])
        _, groups, sizes = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
        groups = groups.ravel()
        own = (np.bincount(groups, returns) / sizes)[groups]
        means = np.where(sizes[groups] >= _SMALLEST_GROUP, own, means)
    return means
