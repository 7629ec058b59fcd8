"""The formats of a run's start, its summary, its saved row and a sweep's job file."""

from collections.abc import Mapping
from statistics import fmean
from typing import Any

from sd_cql.utils.stored import Format

Json = dict[str, Any]


def _every_field(summary: Json, settings: Mapping[str, Any] | None = None) -> Json:
    """Format 1 left out the fields that had nothing to say, and knew no inputs or caveats."""
    tasks, data = summary.get("tasks"), summary.get("data")
    if not (isinstance(tasks, dict) and isinstance(data, dict)):
        return summary  # its reader names the damaged field
    summary["tasks"] = {k: {"timeout_rate": None, "caveat": None} | v for k, v in tasks.items()}
    summary["data"] = with_pools(data, settings or {})
    returns = {
        name: [e.get("return_mean") for e in tasks.values() if name in (e["role"], "overall")]
        for name in ("source", "unseen", "overall")
    }
    means = {name: fmean(each) for name, each in returns.items() if each and None not in each}
    lacking = {"has_wins": True, "mean_return": means, "validation": {}, "inputs": {}, "stages": {}}
    return lacking | summary


def with_pools(data: Json, settings: Mapping[str, Any]) -> Json:
    """Each task's data with its `pool`. `settings` are as they were stored.

    Runs from before `validation_share` did not hash the files that a random subset came from, so
    the folder's name stands for them.
    """
    unhashed = settings.get("offline_data_shuffle") is True and "validation_share" not in settings
    place = f"{settings.get('offline_data_folder')} {settings.get('offline_data_name')}"
    size = settings.get("offline_data_size")
    return {
        task: {
            "pool": place
            if unhashed and each["origin"] == "recorded" and each["episodes"] == size
            else None
        }
        | each
        for task, each in data.items()
    }


START = Format("start of a run")
SUMMARY = Format("summary", _every_field)
ROW = Format("row")  # its summary has a format of its own
PLANNED_RUN = Format("job file")
