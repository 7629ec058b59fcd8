"""When two runs are the same experiment, and which settings say nothing about that."""

from collections.abc import Mapping
from typing import Any

from sd_cql.config.schema import QUALITY_KEY
from sd_cql.envs import REGISTRY
from sd_cql.envs.lookup import scoped
from sd_cql.runs.inputs import Inputs

_MACHINE = ("local_results_path", "use_cuda", "threads", "use_tensorboard")
LOGGING = ("log_interval",)
_OUTPUT = ("test_interval", "save_model", "save_model_interval", "tuned")
# They say where to find tasks, data or a checkpoint. What was found there identifies the run.
_PLACES = (
    *("task_set", "checkpoint_path", "init_from", "load_step", "earlier_tasks"),
    *("offline_data_folder", "offline_data_name", "offline_data_quality"),
)
# A report has a table or a column for what a finished run got for each of these.
_REQUESTS = ("name", "train_tasks", "test_tasks", "engine", "evaluate", QUALITY_KEY)


def machine_keys() -> set[str]:
    """Settings that say where a run is made."""
    return {*_MACHINE, *scoped("machine")}


def changeable_keys() -> list[str]:
    """Settings that a resumed run may change."""
    return ["offline_data_folder", "use_cuda", "threads", *sorted(scoped("machine"))]


def testing_keys() -> set[str]:
    """Settings that say how a policy is tested, as against how it was trained."""
    return {"test_nepisode", "test_policy", *scoped("engine", "test")}


def task_keys() -> set[str]:
    """The suites' settings, and groups of them, that say what the tasks are."""
    others = scoped("machine", "output", "training")
    return {key for cls in REGISTRY.values() for key in cls.Settings.model_fields} - others


def run_settings(settings: Mapping[str, Any], inputs: Inputs) -> dict[str, Any]:
    """What makes two commands ask for the same run, given the same data and checkpoint.

    Groups have dotted keys, and a setting that names a file has that file's hash.
    """
    flat = flattened(settings) | {key: each[:8] for key, each in inputs.files.items()}
    if isinstance(tests := flat.get("test_tasks"), list):
        flat["test_tasks"] = sorted(tests, key=str)
    deciding = flat.keys() - machine_keys() - {*LOGGING, *_PLACES}
    return {key: flat[key] for key in deciding} | inputs.code


def experiment_settings(settings: Mapping[str, Any], inputs: Inputs) -> dict[str, Any]:
    """What makes two runs seeds of one experiment, if they got the same for their requests."""
    ignored = {"seed", *_OUTPUT, *scoped("output"), *_REQUESTS}
    deciding = run_settings(settings, inputs).items()
    return {k: value for k, value in deciding if not {k, k.partition(".")[0]} & ignored}


def flattened(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Groups at any depth, under dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        is_group = isinstance(value, dict)
        flat |= flattened(value, f"{prefix}{key}.") if is_group else {prefix + key: value}
    return flat
