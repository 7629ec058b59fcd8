"""Maps with other units and races: their networks, their data and a user's own."""

from pathlib import Path

import numpy as np
import pytest
import torch

import sd_cql
from sd_cql.cli.main import main
from sd_cql.components.entities import split_observation
from sd_cql.envs.smac.augment import mirror
from sd_cql.envs.smac.skirmishers import Skirmishers
from sd_cql.runners.episode_runner import play, record
from tests.datasets.samples import padded, random_episodes, save
from tests.tiny_runs import read_json, refusal
from tests.training import whole_batch

SHORT = {"t_max": 3, "batch_size": 2, "test_nepisode": 2, "use_tensorboard": False}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_medivacs_targets_are_its_allies_and_it_still_sees_the_nearest_enemies():
    layout = sd_cql.make_env("terran_3_vs_3").task.layout
    obs = torch.zeros(2, layout.obs_size)
    enemies, allies = obs[:, 4:28].view(2, 3, 8), obs[:, 28:44].view(2, 2, 8)
    enemies[..., 1], enemies[..., 4] = torch.tensor([0.9, 0, 0.3]), torch.tensor([0.1, 0, 0.2])
    allies[..., 4] = torch.tensor([0.5, 0.6])
    obs[1, -1] = 1  # the second observer is a medivac
    tokens = split_observation(layout, obs, torch.tensor([1, 1]))
    assert torch.equal(tokens.enemy[0], enemies[0])
    assert torch.equal(tokens.ally[0], allies[0])
    assert tokens.enemy[1, :, 4].tolist() == pytest.approx([0.5, 0, 0.6])
    assert tokens.ally[1, :, 4].tolist() == pytest.approx([0.2, 0.1])


TUNED_EARLIER = pytest.mark.xfail(strict=True, reason="its tactics need every enemy in sight")


@pytest.mark.parametrize("race", ["terran", "protoss", pytest.param("zerg", marks=TUNED_EARLIER)])
def test_the_script_beats_its_noisy_self(race):
    env = sd_cql.make_env(f"{race}_5_vs_5", 96)
    expert, noisy = (play(env, Skirmishers(noise)).won.mean() for noise in (0, 0.5))
    assert expert > noisy + 0.2


def test_mirroring_turns_an_agents_own_position_too():
    batch = whole_batch(record(sd_cql.make_env("zerg_3_vs_3", 2), Skirmishers())[0])
    turned, alive = mirror(batch, np.ones(2, bool)), batch.avail_actions[..., 1]
    own_y, state_y = turned.obs[..., -4], turned.state[:, 3:21:7]
    torch.testing.assert_close((32 * own_y)[alive], (16 + 28 * state_y)[alive])
    assert not turned.obs[~alive].any()


@pytest.mark.parametrize("name", ["MMM2", "corridor", "2s_vs_1sc", "terran_4_vs_3"])
def test_collect_inspect_watch_and_train(name, capsys):
    assert main(["collect", name.lower(), "--episodes=3", "--quality=medium"]) == 0
    assert main(["inspect", "dataset"]) == 0
    assert "warning" not in capsys.readouterr().out
    tasks = {"train_tasks": name, "test_tasks": name, "offline_data_quality": "medium"}
    run = sd_cql.train("bc_t", **tasks, **SHORT, entity_embed_dim=8)
    summary = read_json(run / "summary.json")
    assert (summary["data"][name]["episodes"], summary["tasks"][name]["role"]) == (3, "source")
    if name != "2s_vs_1sc":  # whose episodes are long
        assert main(["watch", f"dataset/{name}/medium"]) == 0


def test_og_marls_smacv2_layout_converts_and_trains_without_a_warning(capsys):
    """Its best Terran episode earns 36.34, because the reward's scale is another army's."""
    episodes = record(sd_cql.make_env("terran_5_vs_5", 8), Skirmishers())[0]
    rows = episodes.step_rows
    ended = np.isin(rows + 1, episodes.starts + episodes.lengths)
    shared = {"rewards": episodes.reward[rows] * 36.34 / episodes.returns.max()}
    shared |= {"terminals": ended, "truncations": np.zeros_like(ended)}
    np.savez(
        "terran_5_vs_5_replay.npz",
        **{name: np.float32(np.tile(each[:, None], 5)) for name, each in shared.items()},
        observations=episodes.obs[rows],
        actions=episodes.actions[rows],
        legals=np.float32(episodes.avail_actions[rows]),
        state=episodes.state[rows],
    )
    assert (
        main(["convert", "terran_5_vs_5_replay.npz", "--task=terran_5_vs_5", "--quality=replay"])
        == 0
    )
    tasks = {"train_tasks": "terran_5_vs_5", "offline_data_quality": "replay"}
    tasks["test_tasks"] = "terran_5_vs_5"
    run = sd_cql.train("bc_t", **tasks, **SHORT, offline_data_size=8, entity_embed_dim=8)
    assert read_json(run / "summary.json")["data"]["terran_5_vs_5"]["episodes"] == 8
    assert "warning" not in "".join(capsys.readouterr()).lower()


def test_a_smacv2_task_set_needs_no_data():
    run = sd_cql.train(
        "relational",
        task_set="terran-medium-expert",
        offline_data_size=4,
        test_tasks="terran_20_vs_20",
        probe_steps=1,
        advantage_weight=0,
        **SHORT,
    )
    assert read_json(run / "summary.json")["tasks"]["terran_20_vs_20"]["role"] == "unseen"


def test_a_users_map_is_one_row_and_its_data_needs_no_simulator(capsys):
    Path("set.yaml").write_text(
        "maps: {My_Siege: [2, 3, 90, T, Z, 2, tanks]}\n"
        "train_tasks: [my_siege]\ntest_tasks: [My_Siege]\noffline_data_quality: expert\n"
    )
    from sd_cql.experiment.settings.configure import configure

    task = configure(None, None, {"task_set": "set.yaml"}).suite.find_task("my_siege")
    assert (task.name, task.layout.obs_size, task.episode_limit) == ("My_Siege", 35, 90)
    save(Path("dataset/My_Siege/expert/part_0.h5"), padded(random_episodes(3, task=task)))
    assert main(["inspect", "dataset", "--task-set", "set.yaml"]) == 0
    assert "set engine=sc2" in refusal(["with", "task_set=set.yaml"], capsys)
