"""Running a job as a Sacred experiment. Sacred records the settings; it does not parse them."""

import logging
import subprocess
import warnings
from pathlib import Path
from typing import Any

from sd_cql.runners.jobs import Job
from sd_cql.runners.records import Records, import_tensorboard

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", message=".*pkg_resources")
    import sacred
    from sacred.observers import FileStorageObserver

_PACKAGE = Path(__file__).resolve().parents[1]


def run_under_sacred(job: Job) -> tuple[Path, dict[str, Any]]:
    """Run the job in a new `sacred/<id>` folder. Returns that folder and the summary."""
    config = job.config
    if config.use_tensorboard:
        import_tensorboard()
    sacred.SETTINGS.DISCOVER_SOURCES = "none"
    sacred.SETTINGS.HOST_INFO.INCLUDE_CPU_INFO = False  # takes seconds
    sacred.SETTINGS.HOST_INFO.INCLUDE_GPU_INFO = False  # fails where the driver is broken

    # Sacred's own git look-up fails without git, and in a repository without a commit.
    experiment = sacred.Experiment(config.name, interactive=True, save_git_info=False)
    experiment.logger = logging.Logger("sacred")  # silent: errors are reported in one line
    experiment.logger.addHandler(logging.NullHandler())
    observer = FileStorageObserver(str(config.local_results_path / "sacred"), copy_sources=False)
    experiment.observers.append(observer)
    experiment.add_config(config.to_dict())
    experiment.captured_out_filter = lambda _: "\n".join(job.console.transcript) + "\n"
    summary: dict[str, Any] = {}

    def main(_run: Any) -> float:
        _run.info["commit"] = _commit()
        summary.update(
            job.run(Records(Path(observer.dir), _run.log_scalar, config.use_tensorboard))
        )
        _run.info["summary"] = summary
        return float(summary["mean_win_rate"]["overall"])

    experiment.main(main)
    experiment.run(options={"--capture": "no"})
    return Path(observer.dir), summary


def _commit() -> str | None:
    """The commit of the checkout that this code runs from, if it runs from one."""
    if not (_PACKAGE.parent / ".git").exists():
        return None
    command = ["git", "-C", str(_PACKAGE), "describe", "--always", "--dirty", "--abbrev=40"]
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return None
