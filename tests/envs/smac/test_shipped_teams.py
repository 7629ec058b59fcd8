"""The QMIX teams in the package."""

import json

import pytest
import torch

from benchmarks.generated_data import PAPER
from sd_cql.config.yaml_files import shipped
from sd_cql.datasets.metadata import fingerprint
from sd_cql.envs.lookup import find_task
from sd_cql.envs.smac.scenarios import SIMULATOR_VERSION
from sd_cql.envs.smac.shipped_teams import FOLDER, PLAY_VERSION, shipped_team
from sd_cql.experiment.data.generate import generate
from sd_cql.experiment.settings.configure import configure
from sd_cql.utils.machine import tuned_machine

EXPERTS = {"protoss": 0.6, "terran": 0.55, "zerg": 0.35}  # the least win rate at 5 against 5


def test_every_source_task_has_a_team_and_all_are_small():
    sets = [name for name in shipped("task_sets") if name.startswith(("marine", "stalker"))]
    sources = {
        task for name in sets for task in configure(None, None, {"task_set": name}).train_tasks
    }
    assert len(sets) == 14
    assert sources == PAPER.keys() == {path.stem for path in FOLDER.glob("*.npz")} - EXPERTS.keys()
    for name in sources:
        card = json.loads((FOLDER / f"{name}.json").read_text())
        assert card["simulator_version"] == SIMULATOR_VERSION
    assert sum(path.stat().st_size for path in FOLDER.iterdir()) < 6e6
    assert shipped_team(find_task("4m")) is None


@pytest.mark.parametrize("name", PAPER)
def test_returns_are_near_the_papers(name):
    """Within 1, as for 2,000 episodes, plus two standard errors of these 48."""
    expert, medium, replay = (
        generate(find_task(name), quality, 48)[0].returns
        for quality in ("expert", "medium", "medium-replay")
    )
    assert expert.mean() > PAPER[name][0] - 1 - 2 * expert.std() / 48**0.5
    assert abs(medium.mean() - PAPER[name][1]) < 1 + 2 * medium.std() / 48**0.5
    assert abs(replay.mean() - PAPER[name][2]) < 1.5 + 2 * replay.std() / 48**0.5
    assert replay.mean() < medium.mean()


@pytest.mark.parametrize("race", EXPERTS)
def test_a_races_team_is_strong_and_its_qualities_are_in_order(race):
    expert, medium, replay = (
        generate(find_task(f"{race}_5_vs_5"), quality, 100)[1]
        for quality in ("expert", "medium", "medium-replay")
    )
    assert expert >= EXPERTS[race]
    assert expert > medium > replay


# Cached data outlives changes to the code. If these change but the teams' files did not, raise
# PLAY_VERSION or SIMULATOR_VERSION.
PLAYED = {(2, 1): {"terran_3_vs_3": "50194060c73b356a", "5m_vs_6m": "66032c50e45adc0f"}}


@pytest.mark.parametrize(("name", "expected"), PLAYED[SIMULATOR_VERSION, PLAY_VERSION].items())
def test_the_same_weights_play_the_same_episodes(name, expected):
    assert fingerprint(generate(find_task(name), "medium-replay", 4)[0]) == expected


@pytest.mark.parametrize("count", [1, 3, 6, 2003])
def test_the_snapshots_share_any_number_of_episodes(count):
    task = find_task("3m")
    sizes = [each.episodes for each in shipped_team(task).batches(task, "medium-replay", count)]
    assert sum(sizes) == count
    assert 0 < min(sizes) <= max(sizes) <= 500


def test_the_data_depends_on_neither_threads_nor_torchs_seed_and_leaves_that_alone():
    found = set()
    for threads in (1, 2):
        before = torch.manual_seed(threads).get_state()
        with tuned_machine(threads):
            found.add(fingerprint(generate(find_task("5m"), "medium-replay", 16)[0]))
        assert torch.equal(torch.get_rng_state(), before)
    assert len(found) == 1
