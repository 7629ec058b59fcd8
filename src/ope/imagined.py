"""Estimating policies by playing them in a world model that none of them was trained in."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from sd_cql.components.episodes import Episodes, Outcomes
from sd_cql.config.schema import Config
from sd_cql.envs.base import Policy, Task
from sd_cql.envs.world_model import WorldModel
from sd_cql.learners.stages import Stage, StageRun
from sd_cql.learners.world_model import WorldModelLearner
from sd_cql.ope.judges import train_judge
from sd_cql.runners.episode_runner import play
from sd_cql.utils.errors import InputError

EPISODES = 256  # of each policy on each task
_SEED = 2**31 - 1


class _ModelJudge(WorldModelLearner):
    """Fits and checks the model, and improves no policy."""

    def stages(self) -> list[Stage]:
        fit, clone, check, improve = super().stages()

        def skip_if_unfit(run: StageRun) -> None:
            if "unfit" in self.memory:
                run.skip(clone.name)

        clone = replace(clone, start=skip_if_unfit)
        return [fit, clone, check, replace(improve, start=lambda run: run.skip(improve.name))]


def fresh_model(
    tasks: Config, logs: Mapping[Task, Episodes], used_seeds: Sequence[int]
) -> WorldModel:
    """A model of the logs from a seed of its own. Refuses if it fails its check."""
    seed = next(each for each in range(_SEED, 0, -1) if each not in used_seeds)
    judge = train_judge(_ModelJudge, tasks, logs, seed=seed, t_max=1, batch_size=64)
    if failures := judge.reports["check"]["failures"]:
        raise InputError(
            f"the world model of these logs failed its check, so it cannot judge policies: "
            f"{'; '.join(failures)}; log more episodes, or play the policies"
        )
    return judge.members[0]


def imagined_outcomes(model: WorldModel, task: Task, policy: Policy) -> Outcomes:
    """Every policy starts from the same openings."""
    with model.make_env(task, EPISODES, 0) as env:
        return play(env, policy)
