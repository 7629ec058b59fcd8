"""The ordinary ways to store the same episodes, and what is said of data that looks wrong."""

import h5py
import numpy as np
import pytest

from sd_cql.cli.main import main
from sd_cql.components.entities import split_observation
from sd_cql.datasets.formats.reading import Selection, select_run
from sd_cql.experiment.data.find import load_sources
from sd_cql.learners.reconstruction import reconstruction_loss
from sd_cql.utils.errors import InputError
from tests.datasets.samples import TASK, assert_same, padded, random_episodes, save, write
from tests.tiny_runs import command, read_json, refusal
from tests.training import whole_batch

EPISODES = random_episodes(12)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def load(quality="medium", size=0):
    said = []
    options = {"folder": None, "shuffle": False, "run_name": None, "seed": 0}
    (source,) = load_sources([(TASK, quality)], size=size, say=said.append, **options)
    return source, "\n".join(said)


def without_final_slot(arrays, episodes=EPISODES):
    for array in arrays.values():
        array[np.arange(len(episodes)), episodes.lengths] = 0
    return {name: each[:, : episodes.lengths.max()] for name, each in arrays.items()}


def per_agent(name):
    return lambda arrays: arrays | {name: arrays[name].repeat(3, axis=2)}


REWRITES = [
    without_final_slot,
    lambda arrays: {name: each for name, each in arrays.items() if name != "filled"},
    per_agent("reward"),
    per_agent("terminated"),
    lambda arrays: {name: each.astype(np.float64) for name, each in arrays.items()},
    lambda arrays: arrays | {"actions": arrays["actions"][..., 0]},
]


@pytest.mark.parametrize("seed", range(12))
def test_any_mix_of_ordinary_forms_gives_the_same_episodes(tmp_path, seed):
    rng, arrays = np.random.default_rng(seed), padded(EPISODES)
    for rewrite in REWRITES:
        arrays = rewrite(arrays) if rng.random() < 0.5 else arrays
    names = ["3m", "3M"], ["medium-replay", "Medium_Replay", "medium replay"], ["", "run", "a b"]
    folder = tmp_path.joinpath("dataset", *map(rng.choice, names))
    for number, chosen in enumerate(np.array_split(np.arange(12), 3)):
        stem = rng.choice(["part_{}", "part{}", "Part-{}", "part_0{}"]) if number else "part_{}"
        part = {name: each[chosen] for name, each in arrays.items()}
        save(folder / (stem.format(number) + rng.choice([".h5", ".hdf5"])), part)

    source, _ = load("medium-replay")
    assert source.origin == "recorded"
    np.testing.assert_array_equal(source.episodes.lengths, EPISODES.lengths)
    np.testing.assert_array_equal(source.episodes.returns, EPISODES.returns)
    for name in ("obs", "state", "actions", "avail_actions", "terminated"):
        ours, theirs = (getattr(e, name)[EPISODES.step_rows] for e in (source.episodes, EPISODES))
        np.testing.assert_array_equal(ours, theirs)


def test_a_missing_final_observation_is_skipped_by_reconstruction_and_survives_writing(tmp_path):
    save(tmp_path / "dataset/3m/medium/part_0.h5", without_final_slot(padded(EPISODES)))
    source, said = load()
    assert "no final observation is logged for 12 episodes" in said
    batch = whole_batch(source.episodes)
    following = batch.at_agent_steps(batch.obs, ahead=True)
    following[~batch.at_agent_steps(batch.avail_actions, ahead=True).any(-1)] += 9
    exact, off = (split_observation(TASK.layout, following + e, batch.agents) for e in (0, 1))
    assert reconstruction_loss(batch, exact, None) == 0 < reconstruction_loss(batch, off, None)
    write(tmp_path / "again", source.episodes)
    assert_same(Selection(TASK, [select_run(tmp_path / "again", TASK)]).read(), source.episodes)


def test_a_last_step_that_has_a_reward_and_no_flag_keeps_its_reward(tmp_path):
    arrays = without_final_slot(padded(EPISODES))
    arrays["terminated"][:] = 0
    save(tmp_path / "dataset/3m/medium/part_0.h5", arrays)
    episodes = load()[0].episodes
    np.testing.assert_array_equal(episodes.returns, EPISODES.returns)
    np.testing.assert_array_equal(episodes.lengths, EPISODES.lengths - 1)
    assert not episodes.terminated.any()


def spoil(name, slot, value):
    def change(arrays):
        arrays[name][0, EPISODES.lengths[0] + slot, -1] = value
        return arrays

    return change


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ([spoil("reward", 0, 2)], "has a reward in its last filled slot"),
        ([REWRITES[1], spoil("reward", 3, 2)], "a reward follows the end flag"),
        ([per_agent("reward"), spoil("reward", -1, 2)], r"reward.sum\(axis=2\)"),
    ],
)
def test_an_ambiguous_reward_is_refused(tmp_path, changes, cause):
    arrays = padded(EPISODES)
    for change in changes:
        arrays = change(arrays)
    save(tmp_path / "dataset/3m/medium/part_0.h5", arrays)
    with pytest.raises(InputError, match=cause):
        load()


def test_a_missing_filter_is_named(tmp_path):
    path = save(tmp_path / "dataset/3m/medium/part_0.h5", padded(EPISODES))
    with h5py.File(path, "a") as file:
        shape = file.pop("obs").shape
        file.create_dataset("obs", shape, "f4", compression=32001, allow_unknown_filter=True)
    with pytest.raises(InputError, match=r"filter 32001.*HDF5_PLUGIN_PATH"):
        load()


def test_a_mixture_may_have_a_folder_of_its_own(tmp_path):
    save(tmp_path / "dataset/3m/medium-expert/part_0.h5", padded(EPISODES))
    source, said = load("medium-expert", 5)
    assert (source.origin, len(source.episodes)) == ("recorded", 5)
    assert "(the last 5 of 12)" in said


def test_what_looks_wrong_is_said(tmp_path):
    medium, expert = tmp_path / "dataset/3m/medium/b", tmp_path / "dataset/3m/expert"
    rich = padded(random_episodes(2, 1))
    rich["reward"] *= 100
    save(medium / "part_0.h5", rich)
    for name in ("part_0.h5", "part_1.h5"):
        save(expert / name, padded(EPISODES))
    said = load("medium-expert", 48)[1]
    for doubt in (
        "it has 2 medium and 24 expert episodes; offline_data_size=4",
        "the medium data earns more",
        "12 of 26 episodes (46%) are copies",
        "check the rewards' scale",
    ):
        assert doubt in said


def test_sound_data_gets_no_warning(tmp_path):
    write(tmp_path / "dataset/3m/medium/run", EPISODES)
    assert "Warning" not in load()[1]


def test_rewards_that_are_scaled_by_another_army_get_no_warning(tmp_path):
    arrays = padded(EPISODES)
    arrays["reward"][0, 0] = 36
    save(tmp_path / "dataset/3m/medium/part_0.h5", arrays)
    assert "Warning" not in load()[1]


def test_a_quality_is_any_folders_name(tmp_path, capsys):
    save(tmp_path / "data/3m/My_Logs/part_0.h5", padded(EPISODES))
    assert main(command(train_tasks="3m", offline_data_quality="my_logs", t_max=1)) == 0
    summary = read_json(tmp_path / "results/sacred/1/summary.json")
    assert summary["task_set"] == "toy with 3m my-logs"
    (tmp_path / "data").rename(tmp_path / ".data")
    words = command(train_tasks="3m", offline_data_quality="mediun", offline_data_folder=None)
    assert "did you mean 'medium'?" in refusal(words, capsys)


@pytest.mark.parametrize(
    ("case", "status", "expected"),
    [
        ("whole", 0, "mean 11.48"),
        ("reward-in-last-slot", 2, "has a reward in its last filled slot"),
        ("no-final-slot", 0, "mean 11.48"),
        ("no-filled", 0, "mean 13.66"),
        ("per-agent-rewards", 0, "mean 13.66"),
        ("odd-part-names", 0, "60 episodes"),
        ("other-qualities", 0, "2 of 2"),
        ("huge-shape", 2, "past the limit"),
    ],
)
def test_recorded_samples(reference_data, capsys, case, status, expected):
    folder = reference_data.parent / "cases" / case
    if not folder.is_dir():
        pytest.skip(f"no {case} beside the reference data")
    assert main(["inspect", str(folder)]) == status
    assert expected in "".join(capsys.readouterr())
    for quality in folder.glob("3m/*"):
        changes = {"offline_data_folder": folder, "offline_data_quality": quality.name}
        assert main(command(train_tasks="3m", t_max=1, **changes)) == status
