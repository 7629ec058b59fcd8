"""Where each episode of a part ends, and whether its final observation was logged."""

from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

from sd_cql.datasets.formats.hdf5 import REPLACE, blocks, read
from sd_cql.utils.errors import InputError

Flags = NDArray[np.bool_]


def read_endings(
    path: Path, file: h5py.File, episodes: NDArray[np.int64]
) -> tuple[NDArray[np.int64], Flags]:
    """Each episode's steps, and whether one more slot holds its final observation.

    It has none if its last filled slot has the end flag. A last slot with a reward and no flag
    was played and cut short: it serves as the final one, so that nothing counts as terminal.
    """

    def refuse(faulty: Flags, fault: str) -> None:
        if faulty.any():
            raise faulty_episode(path, episodes[faulty.argmax()], fault)

    ended = (read(file["terminated"], episodes) != 0).all(-1)
    rewards = read(file["reward"], episodes)[..., 0]
    slots = np.arange(ended.shape[1])
    if "filled" in file:
        filled = read(file["filled"], episodes).max(-1)
        counts = np.count_nonzero(filled, axis=1).astype(np.int64)
        refuse(
            (filled != (slots < counts[:, None])).any(1), "'filled' is not ones followed by zeros"
        )
    else:
        counts = _counts_without_filled(file, episodes, ended)
        refuse(
            ((rewards != 0) & (slots >= counts[:, None])).any(1),
            "there is no 'filled' array, and a reward follows the end flag",
        )
    every, last = np.arange(len(counts)), counts - 1
    flag_on_last, flag_before = ended[every, last], ended[every, last - 1] & (counts > 1)
    rewarded = rewards[every, last] != 0
    refuse(counts < 2 - flag_on_last, "fewer than two slots are filled")
    repeated = flag_on_last & (rewards[every, last] == rewards[every, last - 1])
    doubtful = ~flag_on_last & flag_before.any()  # other episodes have a final slot
    if "truncated" in file:
        doubtful &= ~read(file["truncated"], episodes)[every, last].all(-1)
    lost = rewarded & np.where(flag_before, ~repeated, doubtful)
    if lost.any():
        raise InputError(
            f"{path}: episode {episodes[lost.argmax()]} has a reward in its last filled slot, "
            "which comes after its last step; if that slot was played, set 'terminated' there "
            "alone, and otherwise set its reward to 0"
        )
    has_final = flag_before | ~flag_on_last
    return counts - has_final, has_final


def faulty_episode(path: Path, episode: int, fault: str) -> InputError:
    return InputError(
        f"{path}: {fault} in episode {episode}; correct or remove that episode, or {REPLACE}"
    )


def _counts_without_filled(
    file: h5py.File, episodes: NDArray[np.int64], ended: Flags
) -> NDArray[np.int64]:
    """Filled slots: up to the end flag, and one more if an action is available there."""
    available = file["avail_actions"]
    used = np.concatenate(
        [read(available, episodes[b]).any(-1) for b in blocks(available, episodes)]
    )
    used = np.pad(used, ((0, 0), (0, 1)))
    steps = ended.argmax(1) + 1
    flagged = steps + used[np.arange(len(steps)), steps]
    unflagged = (used * np.arange(1, used.shape[1] + 1)).max(1)
    return np.array(np.where(ended.any(1), flagged, unflagged), np.int64)
