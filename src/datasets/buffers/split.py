"""Telling episodes apart by their content, and holding some out of training."""

import hashlib
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sd_cql.components.episodes import Episodes
from sd_cql.utils.stored import Format, Stored


class Seen(Stored, frozen=True):
    """What a policy was trained on, in its own run and in every run before it."""

    FORMAT = Format("list of episodes")

    episodes: list[str] = []  # noqa: RUF012 - pydantic copies it
    unknown: list[str] = []  # noqa: RUF012 - tasks whose episodes were not recorded

    def with_episodes(self, ids: Sequence[str]) -> "Seen":
        return Seen(episodes=sorted({*self.episodes, *ids}), unknown=self.unknown)


def episode_ids(episodes: Episodes) -> list[str]:
    """A hash of each episode's observations and actions.

    It leaves out what conversions may change: rewards, states, masks and the final row.
    """
    ids = []
    for start, length in zip(episodes.starts.tolist(), episodes.lengths.tolist(), strict=True):
        rows = slice(start, start + length)
        digest = hashlib.sha256(np.add(episodes.obs[rows], 0, order="C").data)  # -0.0 becomes 0.0
        digest.update(episodes.actions[rows].astype(np.int64).tobytes())
        ids.append(digest.hexdigest()[:16])
    return ids


def held_out_ids(ids: Sequence[str], share: float) -> set[str]:
    """Those with the lowest hashes, which with their copies come nearest to `share` of all.

    So the choice depends on no seed or order, and a smaller share holds out a subset. Nothing
    is held out of episodes that are too few to split.
    """
    distinct, copies = zip(*sorted(Counter(ids).items()), strict=True)
    wanted = round(share * len(ids))
    count = int(np.abs(np.cumsum([0, *copies]) - wanted).argmin())
    return set(distinct[: min(max(count, 1), len(distinct) - 1)] if 0 < wanted < len(ids) else ())


def held_out_mask(episodes: Episodes, share: float) -> NDArray[np.bool_]:
    """Whether each episode is held out, [episode]. Copies of one are all on the same side."""
    ids = episode_ids(episodes)
    return np.isin(ids, [*held_out_ids(ids, share)])
