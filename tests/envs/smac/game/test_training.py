"""Training with engine=sc2: through the real SMAC and a stand-in game, or through a fake SMAC."""

import json
import subprocess
import sys
from pathlib import Path

from sd_cql.cli.main import main
from sd_cql.datasets.metadata import read_metadata

MAIN = Path(__file__).parents[4] / "src" / "main.py"
COMMAND = (
    "--config=sd_cql --env-config=sc2_offline with task_set=toy engine=sc2 t_max=4 batch_size=2 "
    "test_nepisode=2 offline_data_size=8 game_processes=2 save_replay=True"
)


def test_training_survives_a_game_killed_in_mid_episode(stand_in, tmp_path):
    stand_in.add_fault("die-mid-episode")
    results = tmp_path / "results"
    command = [sys.executable, MAIN, *COMMAND.split(), f"local_results_path={results}"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr

    (path,) = results.glob("sacred/*/summary.json")
    summary = json.loads(path.read_text())
    assert (summary["engine"], summary["step"]) == ("sc2", 4)
    tasks = summary["tasks"]
    assert {name: task["episodes"] for name, task in tasks.items()} == {"3m": 2, "4m": 2, "5m": 2}
    assert sum(task["crashes"] for task in tasks.values()) == 1
    assert len(stand_in.events("launch")) == 3, "two games, and one in the killed one's place"
    replays = stand_in.folder.glob("Replays/*.SC2Replay")
    assert sorted(path.read_text() for path in replays) == sorted(["3m 1", "4m 1", "5m 1"] * 2)
    assert not stand_in.running("game")
    assert not list(stand_in.temporary.glob("s[cd]-*"))


def test_qmix_trains_and_collects_in_the_game(fake_smac, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = (
        "collect 3m --train qmix --medium-winrate 0 --episodes 3 --name a --engine sc2 with "
        "t_max=30 batch_size=2 batch_size_run=3 test_nepisode=2 game_processes=2"
    )
    assert main(words.split()) == 0
    assert json.loads(Path("results/sacred/1/summary.json").read_text())["engine"] == "sc2"
    cards = [read_metadata(run) for run in Path("dataset/3m").glob("*/a")]
    assert [(each.engine, each.simulator_version, each.episodes) for each in cards] == [
        ("sc2", None, 3)
    ] * 3
