"""The mechanism that upgrades stored files."""

import json
import shutil
from pathlib import Path

import pytest

from sd_cql.cli.main import main
from sd_cql.config.values import Share
from sd_cql.envs.four_rooms.suite import RoomsSuite
from sd_cql.runs.checkpoints import find_checkpoint
from sd_cql.runs.migrations.settings import upgraded_settings
from sd_cql.runs.settings import stored_config
from sd_cql.utils.stored import DamagedError, Format, NewerFormatError
from tests.tiny_runs import contents, read_json, refusal

HERE, PATH = Path(__file__).parent, Path("file.json")
METRES = Format(
    "distance",
    lambda old, scale: {"metres": old["length"] * scale},
    lambda old, scale: old | {"exact": False},
)


@pytest.mark.parametrize(
    "content", [{"length": 2}, {"format": 1, "length": 2}, {"format": 2, "metres": 20}]
)
def test_content_gets_only_the_upgrades_that_it_lacks(content):
    today = METRES.upgraded(content, PATH, 10)
    assert today == {"format": 3, "metres": 20, "exact": False}
    assert METRES.upgraded(today, PATH, 10) == today


@pytest.mark.parametrize(
    ("content", "error"),
    [
        ({"format": 4}, NewerFormatError),
        ({"format": 0}, DamagedError),
        ({"format": "one"}, DamagedError),
        ({"format": 1}, DamagedError),
    ],
)
def test_content_of_no_known_version_is_refused(content, error):
    with pytest.raises(error, match=r"file\.json"):
        METRES.upgraded(content, PATH, 10)


def test_an_old_run_keeps_the_default_of_its_time(monkeypatch):
    class Later(RoomsSuite.Settings):
        turn_share: Share = 0.5

    monkeypatch.setattr(RoomsSuite, "Settings", Later)
    folder = HERE / "format_1/checkpoints/bc"
    assert "turn_share" not in read_json(folder / "checkpoint.json")["settings"]
    assert stored_config(find_checkpoint(folder).settings).suite.settings.turn_share == 0


def test_an_old_run_keeps_only_its_own_suites_settings():
    stored = read_json(HERE / "format_1/stopped/config.json") | {"game_processes": 2}
    assert upgraded_settings(stored).keys() & {"task_file", "env_args"} == {"env_args"}
    absent = upgraded_settings(stored | {"env": "of-a-plug-in"})
    assert absent.keys() & {"task_file", "env_args", "game_processes"} == {"game_processes"}


@pytest.mark.parametrize("name", ["relational", "qmix"])
def test_only_an_offline_run_resumes_in_another_simulator(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(HERE / "0d39d6a/data", "data")
    run = Path(shutil.copytree(HERE / "0d39d6a/stopped" / name, "results/sacred/1"))
    start = read_json(run / "start.json") | {"simulator_version": 0}
    (run / "start.json").write_text(json.dumps(start))
    if name == "qmix":
        before = contents(run)
        assert "trained in version 0" in refusal(["resume", str(run)], capsys)
        assert contents(run).items() >= before.items()
        return
    assert main(["resume", str(run)]) == 0
    tested = {
        path.name: [json.loads(e)["step"] for e in path.read_text().splitlines() if "test/" in e]
        for path in run.glob("metrics*.jsonl")
    }
    assert tested == {"metrics.simulator-0.jsonl": [2], "metrics.jsonl": [4, 6]}
    versions = {read_json(run / e)["simulator_version"] for e in ("start.json", "summary.json")}
    assert len(versions) == 1
