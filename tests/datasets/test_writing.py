import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest

from sd_cql.components.episodes import Episodes
from sd_cql.datasets.formats import writing
from sd_cql.datasets.formats.reading import Selection, select, select_run
from sd_cql.datasets.metadata import fingerprint, read_metadata
from sd_cql.utils.errors import InputError
from tests.datasets.samples import TASK, assert_same, padded, random_episodes, save, write

EPISODES = random_episodes(40)


def read(run):
    return Selection(TASK, [select_run(run, TASK)]).read()


@pytest.mark.parametrize("compression", ["gzip", "lzf"])
def test_the_arrays_are_odis_s(tmp_path, compression):
    write(tmp_path / "run", EPISODES, compression=compression)
    expected = padded(EPISODES)
    with h5py.File(tmp_path / "run" / "part_0.h5") as file:
        assert set(file) == set(expected)
        for name, values in expected.items():
            np.testing.assert_array_equal(file[name][:], values, strict=True)


def test_parts_read_back_and_a_lost_last_one_is_noticed(tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "PART_EPISODES", 18)
    write(tmp_path / "run", EPISODES)
    assert_same(read(tmp_path / "run"), EPISODES)
    (tmp_path / "run" / "part_2.h5").unlink()
    with pytest.raises(InputError, match=r"holds 36 episodes.*says 40; restore part_2\.h5"):
        read(tmp_path / "run")


def test_the_card(tmp_path):
    card = write(tmp_path / "run", EPISODES)
    path = tmp_path / "run" / "card.json"
    assert json.loads(path.read_text()) == {
        "format": 1,
        "map": "3m",
        "engine": "builtin",
        "simulator_version": 1,
        "policy": "random",
        "seed": 3,
        "episodes": 40,
        "return_mean": pytest.approx(EPISODES.reward.sum() / 40),
        "win_rate": 0.25,
        "fingerprint": fingerprint(EPISODES),
    }
    path.write_text(path.read_text().replace("{", '{"note": "mine",'), encoding="utf-8-sig")
    assert read_metadata(tmp_path / "run") == card


@pytest.mark.parametrize(
    ("edit", "fault"),
    [
        (lambda text: '{"format": 2}', "has format 2.*upgrade sd-cql"),
        (lambda text: text[:30], "not a JSON object"),
        (lambda text: "[]", "not a JSON object"),
        (lambda text: text.replace('"episodes": 40', '"episodes": "40"'), "no valid 'episodes'"),
        (lambda text: text.replace('"3m"', '"8m"'), "not data of 3m.*says 8m"),
    ],
)
def test_a_bad_card_is_refused(tmp_path, edit, fault):
    write(tmp_path / "run", EPISODES)
    path = tmp_path / "run" / "card.json"
    path.write_text(edit(path.read_text()))
    with pytest.raises(InputError, match=fault):
        read(tmp_path / "run")


def test_the_fingerprint_follows_the_content():
    assert fingerprint(EPISODES) == fingerprint(random_episodes(40))
    obs = EPISODES.obs.copy()
    obs[-1, -1, -1] += 1
    assert fingerprint(replace(EPISODES, obs=obs)) != fingerprint(EPISODES)


def test_nothing_is_overwritten(tmp_path):
    write(tmp_path / "run", EPISODES)
    with pytest.raises(InputError, match="already exists"):
        write(tmp_path / "run", random_episodes(2))
    with pytest.raises(InputError, match="cannot write"):
        write(tmp_path / "run" / "card.json" / "run", EPISODES)
    with pytest.raises(InputError, match="no episodes"):
        write(tmp_path / "other", EPISODES.select(np.arange(0)))
    assert_same(read(tmp_path / "run"), EPISODES)


def test_a_killed_write_leaves_no_dataset(tmp_path):
    script = """
import os, pathlib, sys
from sd_cql.components.episodes import Episodes
from sd_cql.datasets.formats import writing
from tests.datasets.samples import random_episodes, write
writing.Metadata.write = lambda *arguments: os._exit(9)
write(pathlib.Path(sys.argv[1]), random_episodes(4))
"""
    run = tmp_path / "3m" / "medium" / "run"
    child = subprocess.run([sys.executable, "-c", script, run], cwd=Path(__file__).parents[2])
    assert child.returncode == 9
    assert len(list(run.parent.glob(".*/part_0.h5"))) == 1
    with pytest.raises(InputError, match="has no part_0"):
        select(tmp_path, TASK, "medium")
    write(run, EPISODES)
    assert_same(select(tmp_path, TASK, "medium").read(), EPISODES)


def test_who_is_alive_is_stored_and_a_part_without_it_implies_it(tmp_path):
    plain = random_episodes(5)
    alive = plain.avail_actions[..., 1:].any(-1) | (plain.reward > 0.5)[:, None]
    stated = replace(plain, alive=alive)
    assert write(tmp_path / "run", stated).fingerprint != fingerprint(plain)
    assert_same(Selection(TASK, [select_run(tmp_path / "run", TASK)]).read(), stated)
    save(tmp_path / "run/part_1.h5", padded(plain))
    both = Selection(TASK, [select_run(tmp_path / "run", TASK)]).read()
    assert_same(both, Episodes.concatenate([stated, plain]))
