"""When two runs are the same experiment, and which settings say nothing about that."""

from collections.abc import Mapping
from typing import Any

from sd_cql.config.schema import QUALITY_KEY
from sd_cql.envs.lookup import scoped
from sd_cql.runs.settings import completed

_MACHINE = ("local_results_path", "use_cuda", "threads", "use_tensorboard")
_OUTPUT = ("test_interval", "log_interval", "save_model", "save_model_interval", "tuned")
# They ask for a task, data, an engine or a checkpoint. A finished run records what it got.
_REQUESTS = (
    *("name", "task_set", "train_tasks", "test_tasks", "engine", "evaluate", "load_step"),
    *("checkpoint_path", "init_from", "offline_data_name", "offline_data_quality", QUALITY_KEY),
)
_NOT_DECIDING = ("offline_data_folder", "earlier_tasks")  # the data and the checkpoint decide


def machine_keys() -> set[str]:
    """Settings that say where a run is made."""
    return {*_MACHINE, *scoped("machine")}


def changeable_keys() -> list[str]:
    """Settings that a resumed run may change."""
    return ["offline_data_folder", "use_cuda", "threads", *sorted(scoped("machine"))]


def testing_keys() -> set[str]:
    """Settings that say how a policy is tested, as against how it was trained."""
    return {"test_nepisode", "test_policy", *scoped("engine", "test")}


def run_settings(settings: Mapping[str, Any], *, components: bool = True) -> dict[str, Any]:
    """What makes two commands ask for the same run. Groups have dotted keys."""
    flat = _flat(completed(settings, components=components))
    return {key: flat[key] for key in flat.keys() - machine_keys() - set(_NOT_DECIDING)}


def experiment_settings(settings: Mapping[str, Any], *, components: bool = True) -> dict[str, Any]:
    """What makes two runs seeds of one experiment, if they got the same for their requests."""
    ignored = {"seed", *_OUTPUT, *scoped("output"), *_REQUESTS}
    deciding = run_settings(settings, components=components).items()
    return {k: value for k, value in deciding if not {k, k.partition(".")[0]} & ignored}


def _flat(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        flat |= (
            _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
        )
    return flat
