"""Finding tasks for a command that takes `--task-set`."""

from collections.abc import Callable

from sd_cql.config.loader import Layer
from sd_cql.config.yaml_files import read_named, read_own
from sd_cql.envs.base import Task
from sd_cql.envs.lookup import find_task, suite_for


def task_finder(task_set: str | None) -> Callable[[str], Task]:
    """Looks in the task set's suite; without one, in every suite."""
    if not task_set:
        return find_task
    name, settings = read_named("--task-set", "task_sets", task_set)
    with Layer(name, {}).blamed():
        environment = read_named("--env-config", "envs", read_own("default.yaml")["env_config"])
        return suite_for(environment[1] | settings).find_task
