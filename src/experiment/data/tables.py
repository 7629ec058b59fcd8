"""Turning a table of logs into datasets and the task set that trains on them."""

import re
import shlex
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import yaml
from tqdm import tqdm

from sd_cql.components.episodes import Episodes
from sd_cql.datasets.formats.tables.log import Options, TableLog, read_log
from sd_cql.datasets.formats.tables.teams import Group, Teams
from sd_cql.datasets.formats.writing import write_dataset
from sd_cql.datasets.steps import ending_notes
from sd_cql.envs.base import Task
from sd_cql.envs.lookup import suite_for
from sd_cql.experiment.data.drafts import checked_doubts, draft_folder
from sd_cql.experiment.data.stored import TASK_SET
from sd_cql.utils.console import say
from sd_cql.utils.errors import InputError
from sd_cql.utils.files import absolute
from sd_cql.utils.signals import signals_wait, stop_if_signalled
from sd_cql.utils.text import counted, plain, spelling

_MOST_SHOWN = 24  # names in a line


def convert_table(
    path: Path, options: Options, root: Path, family: str | None, quality: str, run_name: str
) -> None:
    """Write a dataset for each team size under `root`, and then its task set; or else nothing."""
    if not re.fullmatch(r"\w[\w-]*", quality := spelling(quality)):
        raise InputError(f"--quality must be one word, such as medium, not {quality!r}")
    name = "-".join(re.findall(r"\w+", family or path.name.partition(".")[0])).lower() or "logs"
    _check_free(root / TASK_SET)
    log = read_log(path, options)
    teams = Teams(log)
    section = teams.family(name)
    tasks = list(map(suite_for({"family": section}).find_task, section["tasks"]))
    for task in tasks:
        _check_free(root / task.name)
    with draft_folder(root) as drafts:
        written = {
            task.name: lines
            for group, task in zip(teams.groups, tasks, strict=True)
            if (lines := _write(teams, group, task, drafts / task.name / quality / run_name))
        }
        if not written:
            cause = "each episode is cut short in its first step"
            raise InputError(f"{path}: {cause}; check the end flags")
        settings = {
            "family": section,
            "offline_data_folder": str(absolute(root)),
            "offline_data_quality": quality,
            "offline_data_size": 0,
            "train_tasks": list(written),
            "test_tasks": [],
        }
        text = yaml.dump(
            settings, Dumper=_Dumper, default_flow_style=None, sort_keys=False, allow_unicode=True
        )
        (drafts / TASK_SET).write_text(text, encoding="utf-8")
        stop_if_signalled()
        with signals_wait():
            root.mkdir(parents=True, exist_ok=True)
            for each in (*written, TASK_SET):
                (drafts / each).rename(root / each)
    for line in (*_understood(teams, section), *chain(*written.values())):
        say(plain(line))
    task_set = shlex.quote(f"task_set={root / TASK_SET}")
    say(plain(f"Train with: sd-cql --config=relational with {task_set}"))


def _write(teams: Teams, group: Group, task: Task, run: Path) -> list[str]:
    """Write and check one task's dataset. Returns lines on it, or none if it has no episode."""

    def pieces() -> Iterator[Episodes]:
        with tqdm(desc=task.name, total=len(group.episodes), disable=None, leave=False) as bar:
            for piece in filter(len, teams.pieces(group, task.layout)):
                yield piece
                bar.update(len(piece))

    if (first := next(stream := pieces(), None)) is None:
        return []
    metadata = write_dataset(
        run,
        task,
        chain([first], stream),
        engine="unknown",
        simulator_version=None,
        policy=plain(f"converted from {teams.log.columns.file.path.name}"),
        seed=None,
        win_rate=None,
        compression="lzf",
    )
    count, team = counted(metadata.episodes, "episode"), teams.log.play.sizes[group.episodes]
    size = f"{count} of {_span(team, 'agent')}, mean return {metadata.return_mean:.2f}"
    return [f"{task.name}: {size}", *(f"  {each}" for each in checked_doubts(run, task))]


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        """Write a list out each time, as the file is meant to be read and edited."""
        return True


def _check_free(path: Path) -> None:
    if path.exists():
        raise InputError(f"{path} already exists; choose another --out, or remove it")


def _understood(teams: Teams, section: dict[str, list[dict[str, list[str]]]]) -> Iterator[str]:
    log, actions = teams.log, teams.log.actions
    size = f"{counted(len(log.rows.time), 'row')}, {counted(len(log.clock.names), 'episode')}"
    yield f"{log.columns.file.path}: {size} of {_span(log.play.lengths, 'step')}"
    facts = {}
    for label, each in (("columns", log), ("entities", log.entities)):
        if each:
            roles = {"episode": "+".join(each.columns.episode), **each.columns.single}
            facts[label] = ", ".join(f"{role}={name}" for role, name in roles.items())
    meanings = {"own": "its own row", "enemy": "each entity's", "ally": "each other agent's"}
    for place, block in enumerate(section["observation"]):
        for kind, names in block.items():
            facts["an agent sees" if place == 0 else " " * place] = (
                f"{meanings[kind]}: {_some(names)}"
            )
    if teams.centred:
        facts["position"] = f"{_some(teams.centred)}; the network takes others' relative to its own"
    if teams.presence:
        facts["empty slots"] = f"hold zeros; '{teams.presence}' is 1 in all others"
    facts["state"] = _some([e.name for e in log.state]) + ", used only in training" * bool(
        log.state
    )
    facts["actions"] = _some(
        [f"{n}={e}" if str(n) != e else e for n, e in enumerate(actions.names)]
    )
    if actions.targeted:
        facts["actions"] += f", then '{actions.targeted}' for each entity"
    facts["masks"] = _some(list(actions.masks.values())) or "none, so every action is available"
    if actions.targeted and teams.presence:
        facts["masks"] += f"; but '{actions.targeted}' is never available for an empty slot"
    facts["next values"] = _some(list(log.columns.following.values()))
    facts["endings"] = _endings(log)
    facts["teams"] = _comings_and_goings(log)
    facts["left out"] = _some(log.left_out)
    yield from (f"  {label:<13}  {text}" for label, text in facts.items() if text)
    has_final = (log.play.lengths < log.clock.counts) | bool(log.following)
    yield from (f"  {note}" for note in ending_notes(log.play.is_terminal, has_final))


def _endings(log: TableLog) -> str:
    is_terminal = log.play.is_terminal
    if is_terminal.all():
        return "all terminal"
    first = log.clock.names[is_terminal.argmin()]
    cut = f"{(~is_terminal).sum():,} cut short, such as episode {first}"
    return f"{is_terminal.sum():,} terminal, {cut}"


def _comings_and_goings(log: TableLog) -> str:
    steps = np.bincount(log.rows.episode[log.play.acting])
    count = int((steps < log.play.lengths * log.play.sizes).sum())
    return f"agents join or leave during {counted(count, 'episode')}" * bool(count)


def _span(values: np.typing.NDArray[np.integer], noun: str) -> str:
    low, high = int(values.min()), int(values.max())
    return f"{low:,} to " * (low < high) + counted(high, noun)


def _some(names: list[str]) -> str:
    more = len(names) - _MOST_SHOWN
    return ", ".join(names[:_MOST_SHOWN]) + f" and {more:,} more" * (more > 0)
