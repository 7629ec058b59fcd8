"""Everything about a run that may change its result, but for its seed and its benchmark."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sd_cql.config.schema import QUALITY_KEY
from sd_cql.runs.finished import Origin, Run, starts_from
from sd_cql.runs.identity import experiment_settings, task_keys, testing_keys
from sd_cql.runs.inputs import ENVIRONMENT_CODE, digest
from sd_cql.runs.pymarl_results import SETTINGS_KEY
from sd_cql.utils.text import plain

Traits = dict[str, str]

DATA_REQUESTS = ("offline_data_size", "offline_data_shuffle")
AFTER, EVALUATION, STOPPED = "after a checkpoint", "evaluation of step", "stopped at step"
PHRASES = (AFTER, EVALUATION, STOPPED)  # shown whenever a run has them
EARLIER = "earlier "  # before the traits of the checkpoint that a run went on from
_LONGEST_VALUE = 40  # characters


def traits_of(run: Run) -> Traits:
    """An evaluation has those of its policy's training, and its own of testing."""
    traits = _of_training(trained(run))
    if run.evaluation_only:
        own = _settings(run)
        testing = {*testing_keys(), *of_tasks(own), "target_return"}
        for key, value in own.items():
            if key in testing:
                traits[key] = value
            elif key in run.inputs.code and value != traits.get(key):
                traits[f"{key} in tests"] = value
        traits[EVALUATION] = f"{_planned_step(run.origin) if run.origin else run.step:,}"
        if not _is_recorded(run.origin):
            traits["run"] = _unknown_start(run)
        elif run.origin:
            traits |= _engine(run.origin)
    if run.stopped_early:
        traits[STOPPED] = f"{run.step:,}"
    return traits


def trained(run: Run) -> Run | Origin:
    """The record of how the run's policy was trained."""
    return run.origin if run.origin and run.evaluation_only else run


def data_mark(run: Run | Origin) -> str:
    """A few characters that stand for the data, or for the files that its subset came from."""
    data = sorted(run.data.items())
    return digest([(task, e.origin, e.episodes, e.pool or e.fingerprint) for task, e in data])[:8]


def of_tasks(keys: Iterable[str]) -> set[str]:
    """The traits that say what the tasks or their data are, as against how they were learnt."""
    groups = {"data", "env", "task", "train_tasks", "test_tasks", QUALITY_KEY, ENVIRONMENT_CODE}
    groups |= task_keys()
    return {key for key in keys if key.removeprefix(EARLIER).partition(".")[0] in groups}


def differing(traits: Sequence[Mapping[str, str]]) -> set[str]:
    keys = {key for each in traits for key in each}
    return {key for key in keys if len({each.get(key) for each in traits}) > 1}


def shown(traits: Mapping[str, str], keys: set[str]) -> tuple[str, ...]:
    """Those of these traits that the run has, as parts of a heading."""
    parts = []
    for key in sorted(keys & traits.keys()):
        value = traits[key]
        if len(value) > _LONGEST_VALUE:
            value = f"{digest(value)[:4]}...{value[-_LONGEST_VALUE // 2 :]}"
        parts.append(plain(f"{key} {value}".strip() if key in PHRASES else f"{key}={value}"))
    return tuple(parts)


def _of_training(record: Run | Origin) -> Traits:
    traits = _settings(record) | {"data": data_mark(record)}
    if starts_from(record.settings) and record.settings.get("evaluate") is not True:
        traits[AFTER] = ""
        key = "init_from" if record.settings.get("init_from") else "checkpoint_path"
        traits[EARLIER + "run given as"] = key
        if record.origin and _is_recorded(record.origin):
            earlier = _of_training(record.origin) | _engine(record.origin)
            earlier["step"] = str(_planned_step(record.origin))
            if not record.origin.data:  # whose mark would tell the tasks apart
                earlier["train_tasks"] = str(record.origin.settings["train_tasks"])
            traits |= {EARLIER + key: value for key, value in earlier.items()}
        else:
            traits[EARLIER + "run"] = _unknown_start(record)
    return traits


def _planned_step(origin: Origin) -> int:
    """Each online seed passes `t_max` by a few steps of its own, to finish its episodes."""
    is_online = origin.settings["runner"] == "online" and _is_recorded(origin)
    return min(origin.step, origin.settings.get("t_max", origin.step)) if is_online else origin.step


def _is_recorded(origin: Origin | None) -> bool:
    """PyMARL's checkpoints do not say how they were trained."""
    return origin is not None and origin.settings.get("name") != SETTINGS_KEY


def _unknown_start(record: Run | Origin) -> str:
    weights = record.inputs.weights
    return weights[:8] if weights else str(starts_from(record.settings))


def _engine(origin: Origin) -> Traits:
    """Where a policy was trained, if it played its own episodes."""
    if origin.settings["runner"] != "online" or not origin.engine:
        return {}
    return {"trained in": f"{origin.engine} {origin.simulator_version or ''}".strip()}


def _settings(record: Run | Origin) -> Traits:
    deciding = experiment_settings(record.settings, record.inputs).items()
    return {key.removeprefix(f"{SETTINGS_KEY}."): _text(value) for key, value in deciding}


def _text(value: Any) -> str:
    """The same for 1 and 1.0."""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
