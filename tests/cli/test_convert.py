"""Other programs' datasets. `3m.vlt` was written by flashbax 0.1.3, from `logged()`."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

from sd_cql.cli.main import main
from sd_cql.components.episodes import ranges
from sd_cql.datasets.formats.foreign import streams
from sd_cql.datasets.formats.reading import select
from sd_cql.datasets.metadata import fingerprint
from sd_cql.envs.lookup import find_task
from tests.datasets.samples import padded
from tests.tiny_runs import contents, refusal
from tests.training import random_episodes

VAULT = Path(__file__).parents[1] / "datasets/3m.vlt"


def logged():
    episodes = random_episodes("3m", [3, 1, 5, 2], cut_short=[2])
    for each in (episodes.obs, episodes.state):
        each[:] = each.round()
    return episodes


def flat(episodes):
    """As OG-MARL logs them, with one more row that ends no episode."""
    rows = np.append(episodes.step_rows, 0)
    ended = np.isin(rows + 1, episodes.starts + episodes.lengths)
    shared = {"rewards": episodes.reward[rows], "terminals": episodes.terminated[rows]}
    shared["truncations"] = ended & ~shared["terminals"]
    return {name: np.float32(np.tile(each[:, None], 3)) for name, each in shared.items()} | {
        "observations": episodes.obs[rows],
        "actions": np.int32(episodes.actions[rows]),
        "legals": np.float32(episodes.avail_actions[rows]),
        "state": episodes.state[rows],
    }


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(streams, "_CHUNK_BYTES", 3000)  # four rows, so that episodes span chunks


def converted(quality):
    return select(Path("dataset"), find_task("3m"), quality, size=0, run_name=None, rng=None).read()


def assert_same_steps(found, expected):
    """The episode that was cut short ends a step early, and is not terminal."""
    assert (expected.lengths - found.lengths).tolist() == [0, 0, 1, 0]
    rows = ranges(found.starts, expected.lengths)
    for name in ("obs", "state", "avail_actions", "actions", "reward", "terminated"):
        assert (getattr(found, name)[rows] == getattr(expected, name)[expected.step_rows]).all()


def test_a_vault_converts_and_trains(capsys):
    assert main(["convert", str(VAULT)]) == 0
    shown = capsys.readouterr().out
    assert f"4 episodes, mean return {logged().returns.mean():.2f}" in shown
    assert "after the last ending" in shown
    assert_same_steps(converted("good"), logged())
    assert converted("good").has_final.tolist() == [False, False, True, False]
    assert main(["inspect", "dataset"]) == 0
    assert main(["with", "offline_data_quality=Good", "t_max=2", "test_tasks=none"]) == 0
    assert "already exists" in refusal(["convert", str(VAULT / "Good")], capsys)


@pytest.mark.parametrize("name", ["metadata.json", "manifest.ocdbt", "d/*"])
@pytest.mark.parametrize("damage", ["cut", "delete", "foreign"])
def test_a_damaged_vault_is_refused_and_nothing_is_written(name, damage, capsys):
    path = max(
        shutil.copytree(VAULT, Path("3m.vlt")).glob(f"Good/{name}"), key=lambda p: p.stat().st_size
    )
    content = path.read_bytes()
    path.unlink()
    if damage != "delete":
        path.write_bytes(content[: len(content) // 4] if damage == "cut" else b'{"version": 1.2}')
    assert "3m.vlt" in refusal(["convert", "3m.vlt"], capsys)
    assert [each.name for each in Path().iterdir()] == ["3m.vlt"]


@pytest.mark.parametrize("form", ["npz", "compressed", "fortran", "h5"])
def test_flat_arrays(form):
    arrays = flat(logged())
    if form == "h5":
        with h5py.File("3m_medium_replay.h5", "w") as file:
            file.update(arrays)
    else:
        order = "F" if form == "fortran" else "C"
        save = np.savez_compressed if form == "compressed" else np.savez
        save("3m_medium_replay.npz", **{k: np.asarray(v, order=order) for k, v in arrays.items()})
    assert main(["convert", str(next(Path().iterdir()))]) == 0
    assert_same_steps(converted("medium-replay"), logged())


@pytest.mark.parametrize("program", ["cfcql", "icq"])
def test_padded_files(program, capsys):
    episodes = logged()
    previous = np.roll(np.eye(9)[episodes.actions].reshape(-1, 27), 1, axis=0)
    previous[episodes.starts] = 0
    episodes.state[:, -27:] = previous
    finals = episodes.starts + episodes.lengths
    episodes.actions[finals] = episodes.avail_actions[finals].argmax(-1)
    arrays = padded(episodes)
    arrays |= (
        {"state": arrays["state"][..., :-27]} if program == "icq" else {"probs": arrays["obs"]}
    )
    with h5py.File("3m.h5", "w") as file:
        file.update(arrays)
    assert "add --quality" in refusal(["convert", "3m.h5"], capsys)
    assert main(["convert", "3m.h5", "--quality=Mixed"]) == 0
    assert (
        "previous actions" if program == "icq" else "not read: actions_onehot, probs"
    ) in capsys.readouterr().out
    assert fingerprint(converted("mixed")) == fingerprint(episodes)


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("rewards", lambda each: each * [1, 2, 3], "--team-reward"),
        ("actions", lambda each: each + 0.5, "continuous"),
        ("actions", lambda each: each + 9, "outside the range 0 to 8 in row 0"),
        ("observations", lambda each: each[..., 1:], "correct --task"),
        (
            "state",
            lambda each: each * np.where(np.arange(12) == 9, np.nan, 1)[:, None],
            "infinity in row 9",
        ),
        ("state", lambda each: each[1:], "unequal lengths"),
        ("state", lambda each: each.astype(object), "not an array of numbers"),
    ],
)
def test_faulty_arrays_are_refused_and_nothing_is_written(name, change, cause, capsys):
    arrays = flat(logged())
    np.savez("log.npz", **arrays | {name: change(arrays[name])})
    words, before = ["convert", "log.npz", "--task=3m", "--quality=poor"], contents(Path())
    assert cause in refusal(words, capsys)
    assert (contents(Path()), Path("dataset").exists()) == (before, False)
    if name == "rewards":
        assert main([*words, "--team-reward=sum"]) == 0
        assert converted("poor").returns == pytest.approx(6 * logged().returns)
