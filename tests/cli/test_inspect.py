import json
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from sd_cql.cli.main import main
from sd_cql.datasets.formats import reading
from sd_cql.envs.lookup import find_task
from sd_cql.viz import dataset_stats as surveys
from sd_cql.viz.histograms import histograms
from tests.datasets.samples import TASK, padded, random_episodes, save, write

EPISODES = random_episodes(10)
PART = Path("data/3m/medium/run/part_0.h5")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def inspect(capsys):
    def call(*words, status=0):
        assert main(["inspect", *map(str, words)]) == status
        return capsys.readouterr()

    return call


@pytest.mark.parametrize("path", [PART, *PART.parents])
def test_every_level_of_a_dataset(inspect, path):
    arrays = padded(EPISODES)
    for episode in (2, 5, 7):  # every enemy is dead at the end
        arrays["state"][episode, EPISODES.lengths[episode], TASK.layout.state_columns("enemy")] = 0
    arrays["terminated"][4] = 0
    save(PART, arrays)
    Path("data/notes.pkl").write_text("stray")
    shown = inspect(path).out
    assert f"10 episodes, {EPISODES.lengths.sum()} steps, 1 part" in shown
    assert f"mean {arrays['reward'].sum() / 10:.2f}" in shown
    assert f"from {EPISODES.lengths.min()} to {EPISODES.lengths.max()}; 1 cut short" in shown
    assert "30.0%, inferred" in shown
    assert re.search(r"24-28 +ally 1 +visible, distance.*\n +29 +own +health\n", shown)


def test_the_real_recordings_are_won_exactly_when_their_return_is_full(reference_data):
    part = next(reference_data.glob("dataset/3m/medium/*/part_0.h5"))
    found = surveys.dataset_stats(part, TASK)
    assert found.wins == (found.returns > 19.9).sum() > 1000
    assert "mean 14.00" in surveys.describe(found)


def test_a_card_gives_the_win_rate_only_of_the_data_that_it_describes(inspect):
    run = Path("anywhere")
    write(run, EPISODES)
    shown = inspect(run).out
    assert "25.0%, from card.json" in shown
    assert "the built-in simulator (version 1), not StarCraft II" in shown
    save(run / "part_1.h5", padded(EPISODES))
    shown = inspect(run / "card.json").out
    assert "inferred" in shown
    assert "card.json describes other data: 10 episodes" in shown


@pytest.mark.parametrize("seed", range(4))
def test_the_size_of_a_piece_changes_nothing(monkeypatch, seed):
    episodes = random_episodes(12, seed)
    save(PART, padded(episodes))
    monkeypatch.setattr(reading, "BYTES_AT_ONCE", 7 ** (seed + 3))
    found = surveys.dataset_stats(PART.parent, TASK)
    assert np.array_equal(found.lengths, episodes.lengths)
    assert np.array_equal(found.returns, episodes.returns)
    assert "inferred from how each episode ends" in surveys.describe(found)


@pytest.mark.parametrize("name", ["1m", "5m_vs_6m", "3s5z", "cn-4"])
def test_the_names_cover_the_columns_that_the_networks_read(name):
    layout = find_task(name).layout
    kinds = [entity.split()[0] for entity, names in layout.observed_entities() for _ in names]
    assert len(kinds) == layout.obs_size
    for kind in ("own", "enemy", "ally"):
        assert [n for n, each in enumerate(kinds) if each == kind] == layout.obs_columns(kind)


def test_copies_are_counted_within_a_dataset_and_between_two(inspect):
    save(PART, padded(EPISODES.select(np.array([0, 1, 0, 0]))))
    save(Path("data/3m/expert/part_0.h5"), padded(EPISODES.select(np.arange(1, 10))))
    shown = inspect("data").out
    assert "2 of 4 episodes (50%) are copies" in shown
    assert "medium/run holds the same episodes as data/3m/expert: 1 of its 4" in shown


def test_one_faulty_dataset_hides_no_other(inspect):
    arrays = padded(EPISODES)
    save(PART, arrays)
    arrays["obs"][0, 2] = np.nan
    faulty = save(Path("data/3m/expert/part_0.h5"), arrays)
    shown, errors = inspect("data", status=2)
    assert errors.startswith(f"error: {faulty}: 'obs' holds NaN or infinity at step 2 in episode 0")
    assert errors.count("\n") == 1
    assert str(PART.parent) in shown
    assert "1 of 2" in shown


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("absent", "does not exist"),
        ("empty", "holds no dataset"),
        ("loose.h5", "add --task NAME"),
        ("loose.h5 --task 4m", "not data of 4m"),
        ("loose.h5 --task 3m --out returns.gif", ".png or .pdf"),
        ("loose.h5 --task-set toy", "names no known task"),
    ],
)
def test_refusals(inspect, words, cause):
    Path("empty").mkdir()
    save(Path("loose.h5"), padded(EPISODES))
    shown, errors = inspect(*words.split(), status=2)
    assert (shown, errors.count("\n")) == ("", 1)
    assert cause in errors


def test_the_histogram_counts_every_episode_and_a_users_text_stays_text(inspect):
    run = Path("data/3m/medium/$\\frac$ \x1b[2J")
    write(run, EPISODES)
    card = json.loads((run / "card.json").read_text())
    (run / "card.json").write_text(json.dumps(card | {"policy": "a\nb\x1b[2J"}))
    shown = inspect("data", "--out", "new/returns.PNG").out
    assert "policy a b?[2J" in shown
    assert "\x1b" not in shown
    with Image.open("new/returns.PNG") as picture:
        assert picture.format == "PNG"
    (axes,) = histograms([surveys.dataset_stats(run, TASK)]).axes
    assert [bar.get_height() for bar in axes.patches] == np.histogram(EPISODES.returns, 30)[
        0
    ].tolist()
    assert "simulator" in axes.get_title()
