"""Checks that span several settings. Suites, learners and agents add their own."""

from collections.abc import Mapping
from typing import Any

from sd_cql.config.schema import QUALITY_KEY, Config
from sd_cql.envs.base import Task
from sd_cql.envs.lookup import tasks_of
from sd_cql.envs.suite import Suite
from sd_cql.experiment.data.find import data_folder
from sd_cql.modules import agents
from sd_cql.runs.checkpoints import Checkpoint
from sd_cql.utils.errors import InputError, suggest


def check_engine(choice: str, suite: Suite) -> None:
    if choice not in suite.engines:
        raise InputError(
            f"engine={choice} is not for env={suite.name}; choose from {', '.join(suite.engines)}"
        )


def checked(config: Config, checkpoint: Checkpoint | None) -> Config:
    """With its tasks spelt as their suite does. `checkpoint` is the one that it starts from."""
    _check_components(config)
    if (config.evaluate and not config.checkpoint_path) or (config.load_step and not checkpoint):
        asked = "evaluate=True" if config.evaluate else "load_step"
        raise InputError(f"{asked} needs a checkpoint; add checkpoint_path=RUN_DIR")
    suite = config.suite
    tasks = _tasks(config)
    config = _spelt(config, {task.name.lower(): task.name for task in tasks})
    check_engine(config.engine, suite)
    suite.check_config(config, checkpoint.settings if checkpoint else None)
    for quality in () if config.evaluate else config.train_tasks_data_quality.values():
        if quality not in suite.qualities and not data_folder(config):
            fix = suggest(quality, suite.qualities)
            raise InputError(f"these tasks have no {quality} data, on disk or to generate; {fix}")
    if checkpoint:
        _check_fits_checkpoint(config, checkpoint, tasks[-1])
    _check_one_task(config, tasks)
    for task in tasks:
        config.components["agent"].cls.check(config, task)
    _check_training(config)
    return config


def _spelt(config: Config, names: Mapping[str, str]) -> Config:
    update: dict[str, Any] = {
        key: tuple(names.get(task, task) for task in getattr(config, key))
        for key in ("train_tasks", "test_tasks")
    }
    update[QUALITY_KEY] = {names.get(k, k): v for k, v in config.train_tasks_data_quality.items()}
    return config.model_copy(update=update)


def _check_components(config: Config) -> None:
    learner, agent = config.components["learner"], config.components["agent"]
    if not issubclass(agent.cls, wanted := learner.cls.agent_class):
        fits = [key for key, cls in agents.REGISTRY.items() if issubclass(cls, wanted)]
        raise InputError(
            f"learner={learner.name} cannot train agent={agent.name}; "
            f"set agent={' or '.join(fits)}, or choose another algorithm with --config"
        )
    if learner.cls.uses_mixer and "mixer" not in config.components:
        raise InputError(f"learner={learner.name} needs a mixer; set mixer=attention or mixer=sum")
    if not learner.cls.uses_mixer and "mixer" in config.components:
        raise InputError(f"learner={learner.name} uses no mixer; set mixer=null")


def _tasks(config: Config) -> list[Task]:
    must_test = config.evaluate or config.online
    for key in ("train_tasks", "test_tasks") if must_test else ("train_tasks",):
        if not getattr(config, key):
            example = (*config.train_tasks, "TASK")[0]
            raise InputError(f"{key} is empty; name at least one task, as in {key}={example}")
    first, *others = tasks_of(config, "train_tasks") + tasks_of(config, "test_tasks")
    for task in others:
        if task.layout.family != first.layout.family:
            raise InputError(
                f"{task.name} has {task.layout.family.name} entities, but source task "
                f"{first.name} has {first.layout.family.name} ones; "
                "keep train_tasks and test_tasks to one family"
            )
    return [first, *others]


def _check_one_task(config: Config, tasks: list[Task]) -> None:
    names = list(dict.fromkeys(task.name for task in tasks))
    one_source = any(each.layout for each in config.components.values()) or (
        config.online and config.online.medium_winrate is not None
    )
    one_task = config.components["agent"].layout
    is_mixers = "mixer" in config.components and bool(config.components["mixer"].layout)
    if (one_task and len(names) > 1) or (one_source and len(config.train_tasks) > 1):
        raise InputError(
            f"{config.name} is made for one task, not {', '.join(names)}; "
            f"set env_args.map_name={names[0]} in place of other tasks"
            + ", or mixer=attention"
            * (is_mixers and not one_task)
        )


def _check_training(config: Config) -> None:
    learner = config.components["learner"].cls
    if config.sequence_length and learner.single_steps:
        raise InputError(f"{config.name} trains on single steps; leave sequence_length out")
    if learner.relabels and type(config.suite).relabel is Suite.relabel:
        raise InputError(f"env={config.env} has no goals to relabel; choose another --config")
    if config.online and config.normalise_rewards:
        raise InputError("runner=online has no dataset to measure; set normalise_rewards=False")
    if config.validation_share == 1:
        raise InputError("validation_share=1 leaves no episode to train on; lower it")
    if config.online and config.online.buffer_size < config.batch_size:
        raise InputError(f"buffer_size is below batch_size={config.batch_size}; raise it")
    if learner.pretrains and not config.pretrain_steps:
        raise InputError(
            f"with pretrain_steps=0, {config.name} would skip its first stage and leave part of "
            "its policy untrained; set it to 1 or more"
        )
    learner.check(config)


def _check_fits_checkpoint(config: Config, checkpoint: Checkpoint, task: Task) -> None:
    if task.layout.family != checkpoint.family:
        raise InputError(
            f"{checkpoint.folder} was trained on {checkpoint.family.name} tasks, but {task.name} "
            f"is a {task.layout.family.name_beside(checkpoint.family)} task; "
            "choose tasks of the checkpoint's family"
        )
    settings, stored, fixed = config.to_dict(), checkpoint.settings, ["agent", "scale_observations"]
    if not config.init_from:
        fixed += ["name", "optimizer", "runner", *config.components]
        fixed += config.components["learner"].cls.shaping_settings
        fixed += ["train_tasks"] * config.evaluate
    for role, each in config.components.items():
        if role in fixed and role != "learner":
            fixed += sorted(vars(each.settings).keys() - {"target_return"})
    for key in fixed:
        if key in stored and settings[key] != stored[key]:
            raise InputError(
                f"the checkpoint was trained with {key}={stored[key]}, not {settings[key]}; leave "
                f"{key} out" + ", or use init_from" * (key in ("optimizer", "runner", "learner"))
            )
    if config.components["agent"].layout not in (None, checkpoint.agent().layout):
        raise InputError(
            f"{checkpoint.folder} holds an agent for {stored['train_tasks'][0]} alone; "
            "choose that task, or a policy of another agent"
        )
