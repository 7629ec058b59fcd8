"""A run's checkpoints as the behaviour policies of each quality."""

from collections.abc import Callable, Sequence

import numpy as np

from sd_cql.config.schema import OnlineSettings
from sd_cql.envs.behaviour import Snapshot, Snapshots
from sd_cql.runs.checkpoints import Checkpoint
from sd_cql.utils.errors import InputError

REPLAY_SNAPSHOTS = 4


def first_to_reach(
    checkpoints: Sequence[Checkpoint], wanted: float, win_rate: Callable[[Checkpoint], float]
) -> Checkpoint:
    """The earliest of these checkpoints that wins often enough."""
    best = 0.0
    for checkpoint in checkpoints:
        best = max(best, win_rate(checkpoint))
        if best >= wanted:
            return checkpoint
    raise InputError(
        f"no checkpoint in {checkpoints[0].folder.parent} wins {wanted:.0%} of its episodes (the "
        f"best: {best:.0%}), so there is no medium team; lower --medium-winrate, or train longer"
    )


def leading_up_to(checkpoints: Sequence[Checkpoint], medium: Checkpoint) -> list[Checkpoint]:
    """The few checkpoints nearest to the middles of equal stretches of training before `medium`."""
    earlier = [each for each in checkpoints if 0 < each.step <= medium.step]
    steps = np.array([each.step for each in earlier])
    middles = (np.arange(REPLAY_SNAPSHOTS) + 0.5) / REPLAY_SNAPSHOTS * medium.step
    return [earlier[index] for index in np.unique(abs(steps - middles[:, None]).argmin(1))]


def exploration(checkpoint: Checkpoint) -> float:
    """The probability of a random action that the run had at this checkpoint."""
    settings = checkpoint.settings
    is_online = settings["runner"] == "online"
    return OnlineSettings.read(settings).epsilon(checkpoint.step) if is_online else 0


def as_behaviour(quality: str, checkpoints: Sequence[Checkpoint]) -> Snapshots:
    """The players of one quality. They play as tested, and for medium-replay explore too."""
    snapshots = [
        Snapshot(each.step, each.load_agent, epsilon, each.settings["test_policy"])
        for each in checkpoints
        for epsilon in [exploration(each) if quality == "medium-replay" else 0]
    ]
    settings = checkpoints[0].settings
    origin = f"{settings['name']} of seed {settings['seed']}"
    return Snapshots(origin, origin, {quality: snapshots})
