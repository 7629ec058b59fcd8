"""Checks that span several settings."""

from collections.abc import Mapping
from typing import Any

from sd_cql.components.errors import InputError
from sd_cql.config.parts import REGISTRY, SYMMETRIES
from sd_cql.config.schema import Config
from sd_cql.config.values import choose
from sd_cql.datasets.qualities import check_quality
from sd_cql.envs.base import Task
from sd_cql.envs.four_rooms.tasks import SUITE as ROOMS
from sd_cql.envs.four_rooms.tasks import rooms_task
from sd_cql.envs.registered import open_registered_engine
from sd_cql.envs.registry import SUITES, Suite, find_task


def suite_for(config: Config) -> Suite:
    """That of the user's own family, if the run has one, and otherwise the one that `env` names."""
    if config.family:
        return Suite(config.family.find_task, open_registered_engine)
    name = choose("env", config.env, SUITES)
    lists = config.maze_lists if name == ROOMS else None

    def find(task: str) -> Task:
        found = find_task(task, name)
        return rooms_task(found.name, lists, config.seed) if name == ROOMS else found

    return Suite(find, SUITES[name].open_engine)


def tasks_of(config: Config, key: str) -> list[Task]:
    """The tasks that `train_tasks` or `test_tasks` names."""
    suite = suite_for(config)
    try:
        return [suite.find_task(name) for name in getattr(config, key)]
    except InputError as error:
        raise InputError(f"{key}: {error}") from None


def check_id_bits(bits: int, task: Task) -> None:
    if bits and task.layout.n_agents >= 2**bits:
        raise InputError(
            f"agent_id_bits={bits} numbers at most {2**bits - 1} agents, but {task.name} has "
            f"{task.layout.n_agents}; train with more bits, or with 0 for no id"
        )


def check_parts(names: Mapping[str, str]) -> None:
    """Whether the learner, agent and mixer that `names` give by role can work together."""
    for role in ("learner", "agent"):
        if role not in names:
            raise InputError(f"{role} has no value; set it in the algorithm's YAML file")
    learner = names["learner"]
    entry = REGISTRY["learner"][learner]
    if entry.agents and names["agent"] not in entry.agents:
        raise InputError(
            f"learner={learner} cannot train agent={names['agent']}; set agent={entry.agents[0]}, "
            "or choose another algorithm with --config"
        )
    if entry.mixes and "mixer" not in names:
        raise InputError(f"learner={learner} needs a mixer; set mixer=attention or mixer=sum")
    if not entry.mixes and "mixer" in names:
        raise InputError(f"learner={learner} uses no mixer; set mixer=null")


def check_config(config: Config, stored: Mapping[str, Any] | None) -> None:
    """`stored` holds the settings of the checkpoint that the run starts from, if any."""
    if config.checkpoint_path is None and (config.evaluate or config.load_step):
        asked = "evaluate=True" if config.evaluate else "load_step"
        raise InputError(f"{asked} needs a checkpoint; add checkpoint_path=RUN_DIR")
    tasks = []
    for key in ("train_tasks", "test_tasks"):
        # A family of the user's own may have no environment to test in.
        optional = config.family and key == "test_tasks" and not (config.evaluate or config.online)
        if not (getattr(config, key) or optional):
            example = config.family.tasks[0].name if config.family else "3m"
            raise InputError(f"{key} is empty; name at least one task, as in {key}={example}")
        tasks += tasks_of(config, key)
    for task in tasks:
        if task.layout.family != tasks[0].layout.family:
            raise InputError(
                f"{task.name} has {task.layout.family.name} entities, but source task "
                f"{tasks[0].name} has {tasks[0].layout.family.name} ones; "
                "keep train_tasks and test_tasks to one family"
            )
        check_id_bits(getattr(config.parts["agent"].settings, "agent_id_bits", 0), task)
    _check_one_task(config, tasks)
    _check_suits_suite(config)
    _check_batches(config)
    if not config.family and "validation" in config.test_tasks:
        _check_held_out(config, stored)
    if config.family:
        _check_own_family(config)
    if stored is not None:
        _check_fits_checkpoint(config, stored)
    _check_everything_trains(config)


def _check_suits_suite(config: Config) -> None:
    suite = None if config.family else choose("env", config.env, SUITES)
    if (only := REGISTRY["agent"][config.parts["agent"].name].env) not in (None, suite):
        raise InputError(
            f"{config.name} plays only env={only}, not {config.env}; use --env-config={only} "
            "and a task set of that kind, or choose another algorithm with --config"
        )
    if config.augment == "symmetry" and suite not in SYMMETRIES:
        raise InputError(f"augment=symmetry knows no symmetry of env={config.env}; leave it out")
    if config.task_file and suite != ROOMS:
        raise InputError(f"task_file is for env={ROOMS}, not {config.env}; leave it out")
    for quality in config.train_tasks_data_quality.values() if suite else ():
        check_quality(quality, rooms=suite == ROOMS)


def _check_batches(config: Config) -> None:
    if config.sequence_length and config.draws_steps:
        raise InputError(f"{config.name} trains on single steps; leave sequence_length out")
    if config.normalise_rewards and config.online:
        raise InputError(f"{config.name} has no dataset to measure; leave normalise_rewards out")
    if config.normalise_rewards and hasattr(config.parts["agent"].settings, "target_return"):
        raise InputError(
            f"{config.name} reads the environment's own rewards in play; "
            "leave normalise_rewards out"
        )


def _check_held_out(config: Config, stored: Mapping[str, Any] | None) -> None:
    if "train" in config.train_tasks:
        raise InputError("validation is a part of train; train on the rest with train_tasks=tuning")
    if stored and stored["seed"] != config.seed:
        raise InputError("the checkpoint's seed decides which mazes were held out; leave seed out")


def _check_own_family(config: Config) -> None:
    if config.offline_data_folder is None and not (config.evaluate or config.online):
        raise InputError(f"no data can be generated for {config.env}; set offline_data_folder")
    if getattr(config.parts["agent"].settings, "target_return", 0) is None:
        raise InputError(f"the best return of {config.env} tasks is unknown; set target_return")


def _check_one_task(config: Config, tasks: list[Task]) -> None:
    agent, mixer = config.parts["agent"], config.parts.get("mixer")
    one_source = config.online or (mixer is not None and mixer.layout is not None)
    names = list(dict.fromkeys(task.name for task in tasks))
    if (agent.layout and len(names) > 1) or (one_source and len(config.train_tasks) > 1):
        raise InputError(
            f"{config.name} is made for one task, not {', '.join(names)}; "
            f"set env_args.map_name={names[0]} in place of other tasks"
        )
    if config.online and config.parts["learner"].settings.buffer_size < config.batch_size:
        raise InputError(f"buffer_size is below batch_size={config.batch_size}; raise it")


def _check_everything_trains(config: Config) -> None:
    settings = config.to_dict()
    if REGISTRY["learner"][settings["learner"]].pretrains and not config.pretrain_steps:
        raise InputError(
            f"with pretrain_steps=0, {config.name} would skip its first stage and leave part of "
            "its policy untrained; set it to 1 or more"
        )
    if settings.get("stop_gradient") and not settings.get("skill_dim"):
        raise InputError(
            "with no skill and stop_gradient=True no loss trains the encoder; "
            "set stop_gradient=False"
        )


def _check_fits_checkpoint(config: Config, stored: Mapping[str, Any]) -> None:
    settings = config.to_dict()
    fixed = ["name", "optimizer", *config.parts]
    for role in config.parts.keys() - {"learner"}:
        fixed += sorted(vars(config.parts[role].settings).keys() - {"target_return"})
    if config.evaluate:
        fixed.append("train_tasks")
    for key in fixed:
        if key in stored and settings[key] != stored[key]:
            raise InputError(
                f"the checkpoint was trained with {key}={stored[key]}, not {settings[key]}; "
                f"leave {key} out"
            )
