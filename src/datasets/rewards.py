"""Putting rewards of any scale on one scale."""

import dataclasses

import numpy as np

from sd_cql.components.episodes import Episodes

LARGEST_RETURN = 20  # the scale on which the weights of the losses were chosen


def normalised(episodes: Episodes) -> Episodes:
    """With rewards scaled so that the largest return from any step on is 20 in size.

    Rewards are not shifted, since that would change which episode length is best.
    """
    largest = np.abs(episodes.returns_to_go).max() or LARGEST_RETURN
    reward = episodes.reward.astype(np.float64) * (LARGEST_RETURN / largest)
    return dataclasses.replace(episodes, reward=reward.astype(np.float32))
