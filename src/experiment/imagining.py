"""The world model that a run fitted, as an engine to play in."""

from collections.abc import Callable

import torch

from sd_cql.envs.base import Engine
from sd_cql.experiment.estimate import read_logs
from sd_cql.learners.world_model import WorldModelLearner
from sd_cql.runners.updates import build_learner
from sd_cql.runs.checkpoints import Checkpoint
from sd_cql.runs.settings import component
from sd_cql.utils.errors import InputError


def imagined_engine(checkpoint: Checkpoint, say: Callable[[str], None]) -> Engine:
    """It reads the run's logs again, since imagined episodes start from their openings."""
    if not issubclass(component("learner", checkpoint.settings).cls, WorldModelLearner):
        raise InputError(
            f"{checkpoint.folder} holds no world model; give a run of --config=world_model"
        )
    checkpoint.check_restorable()
    try:
        config, sources = read_logs([checkpoint], None, say)
    except InputError as error:
        raise InputError(
            f"the logs that {checkpoint.folder} trained on have moved or changed, and its model "
            "needs their openings; put them back"
        ) from error
    logs = {each.task: each.episodes for each in sources}
    learner = build_learner(config, checkpoint.family, torch.device("cpu"), logs)
    assert isinstance(learner, WorldModelLearner)
    checkpoint.restore(learner)
    if reason := learner.memory.get("unfit"):
        raise InputError(f"{checkpoint.folder} fitted no world model: {reason}")
    failed = "" if learner.reports.get("check", {}).get("passed") else ", which passed no check"
    return Engine("imagined", f"the run's world model{failed}", learner.members[0].make_env)
