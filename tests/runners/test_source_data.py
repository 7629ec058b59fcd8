import os
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

from sd_cql.datasets import footprint as memory
from sd_cql.envs import behaviour
from sd_cql.envs.base import Task
from sd_cql.envs.custom.suite import CustomSuite
from sd_cql.envs.lookup import find_task
from sd_cql.envs.smac import shipped_teams
from sd_cql.envs.smac.scenarios import SIMULATOR_VERSION
from sd_cql.experiment.data import find as source_data
from sd_cql.experiment.data import generate as generation
from sd_cql.utils import fingerprints
from sd_cql.utils.errors import InputError
from tests.datasets.samples import TASK, assert_same, padded, random_episodes, save, write

FIVE, NAVIGATION = find_task("5m"), find_task("cn-2")
BOTH = [(TASK, "medium"), (FIVE, "medium")]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SD_CQL_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def load(sources=((TASK, "medium"),), **changes):
    lines = []
    settings = {"folder": None, "size": 8, "shuffle": False, "run_name": None, "seed": 0} | changes
    return source_data.load_sources(sources, say=lines.append, **settings), lines


def put_recorded(root, task=TASK, quality="medium"):
    episodes = random_episodes(20, task=task)
    save(Path(root, task.name, quality, "run", "part_0.h5"), padded(episodes))
    return episodes


def test_the_real_dataset(reference_data):
    [source], [line] = load(folder=reference_data / "dataset", size=2000)
    assert (source.origin, source.simulator_version) == ("recorded", None)
    assert "3m medium: read 2,000 recorded episodes (mean return 14.00)" in line


def test_the_default_folder_is_read_if_it_has_every_task(cache):
    expected = [put_recorded("dataset"), put_recorded("dataset", FIVE)]
    sources, lines = load(BOTH)
    for source, episodes in zip(sources, expected, strict=True):
        assert_same(source.episodes, episodes.select(np.arange(12, 20)))
    assert len(lines) == 2
    assert not cache.exists()


def test_a_default_folder_with_some_tasks_is_an_error():
    put_recorded("dataset")
    with pytest.raises(InputError, match="lacks 5m/medium;"):
        load(BOTH)
    with pytest.raises(InputError, match="lacks 3m/expert;"):
        load([(TASK, "medium-expert")])


@pytest.mark.parametrize(
    ("place", "advice"),
    [
        ("dataset/3m/expert/run/part_0.h5", "offline_data_quality=expert"),
        ("datasets/3m/medium/part_0.h5", "offline_data_folder=datasets,"),
        ("my-logs/3M/good/run/part_0.h5", "offline_data_folder=my-logs,"),
        ("ODIS/dataset/3m/medium/run/part_0.h5", "offline_data_folder=ODIS/dataset,"),
        ("dataset/smac/3m/medium/part_0.h5", "offline_data_folder=dataset/smac,"),
        ("dataset/three_marines/medium/part_0.h5", "sd-cql convert"),
        ("dataset/part_0.h5", "sd-cql convert"),
        ("data/3m_medium.npz", "sd-cql convert"),
        ("vaults/og_marl/smac_v1/3m.vlt/Good/manifest.ocdbt", "sd-cql convert"),
        ("3m.h5", "sd-cql convert"),
        ("datasets/logs.npz", "sd-cql convert"),
        ("dataset/logs.csv", "sd-cql convert"),
    ],
)
def test_data_is_not_generated_beside_a_sign_of_the_users_own(place, advice):
    save(Path(place), {})
    with pytest.raises(InputError, match="offline_data_folder=generated") as caught:
        load()
    assert advice in str(caught.value)
    assert (
        load(folder=Path("generated"), sources=[(NAVIGATION, "medium")])[0][0].origin == "generated"
    )


@pytest.mark.parametrize("link", ["dataset", "datasets", "dataset/3m", "dataset/3m/medium/run"])
def test_a_dangling_link_is_refused(link):
    Path(link).parent.mkdir(parents=True, exist_ok=True)
    Path(link).symlink_to("/unmounted/disk")
    with pytest.raises(InputError, match=f"{link} is a link to /unmounted/disk"):
        load()


def test_data_of_other_things_is_no_sign():
    for place in ("data/mnist/train.npz", "dataset/3m_vs_4m/medium/part_0.h5", "weights.npz"):
        save(Path(place), {})
    for _ in range(2):  # nor is the cache, which lies in the working directory
        assert load()[0][0].origin == "generated"


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_resumed_run_finds_its_data_among_folders_that_came_later(shuffle):
    put_recorded("dataset"), put_recorded("dataset", FIVE)
    earlier = {each.task.name: each.summary() for each in load(BOTH, shuffle=shuffle)[0]}
    for name in ("a", "z"):
        write(Path("dataset/3m/medium", name), random_episodes(30, seed=5))
    again, _ = load(BOTH, shuffle=shuffle, earlier=earlier)
    assert {each.task.name: each.summary() for each in again} == earlier


@pytest.mark.parametrize("quality", ["expert", "medium-expert"])
def test_a_resumed_run_finds_data_that_an_earlier_release_cached(monkeypatch, quality):
    sources = [(NAVIGATION, quality)]
    [first], _ = load(sources)
    monkeypatch.setattr(generation, "DATA_SEED", 99)
    assert load(sources)[0][0].fingerprint != first.fingerprint
    put_recorded("datasets", NAVIGATION)
    assert load(sources, earlier={"cn-2": first.summary()})[0][0].summary() == first.summary()


def test_a_given_folder_never_falls_back():
    with pytest.raises(InputError, match="offline_data_folder odis is not a folder"):
        load(folder=Path("odis"))
    put_recorded("odis/dataset")
    with pytest.raises(InputError, match="lacks 5m/medium;"):
        load(BOTH, folder=Path("odis/dataset"))
    for near_miss in ("odis", "odis/dataset/3m/medium"):
        with pytest.raises(InputError, match=r"did you mean \S*odis.dataset\?"):
            load(folder=Path(near_miss))


def test_only_a_shuffled_subset_depends_on_the_seed():
    put_recorded("dataset")
    plain, shuffled = (
        [load(shuffle=shuffle, seed=seed)[0][0].fingerprint for seed in (1, 1, 2)]
        for shuffle in (False, True)
    )
    assert len(set(plain)) == 1
    assert plain[0] != shuffled[0] == shuffled[1] != shuffled[2]


def test_simulator_data_is_generated_wherever_it_lies_and_never_mixed_silently():
    write(Path("dataset/3m/medium/run"), random_episodes(4), simulator_version=7)
    write(Path("dataset/5m/medium/run"), random_episodes(4, task=FIVE), FIVE, "sc2", None)
    sources, lines = load(BOTH)
    assert [(each.origin, each.simulator_version) for each in sources] == [
        ("generated", 7),
        ("recorded", None),
    ]
    assert "mixes recorded data with generated data (3m)" in lines[-1]
    put_recorded("dataset", quality="expert")
    with pytest.raises(InputError, match="different engines"):
        load([(TASK, "medium-expert")])


def test_the_memory_limit_covers_all_tasks(monkeypatch):
    put_recorded("dataset")
    rows = len(put_recorded("dataset", FIVE).reward)
    monkeypatch.setattr(memory, "MAX_BYTES", rows * memory.row_bytes(FIVE.layout))
    assert len(load(BOTH[1:], size=0)[0]) == 1
    with pytest.raises(InputError, match="the source tasks in dataset would pass the limit"):
        load(BOTH, size=0)


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        ({"size": 10**12}, "limit of 32 GiB"),
        ({"run_name": "qmix"}, "offline_data_name is 'qmix'"),
        (
            {"sources": [(Task("mine", TASK.layout, 9, CustomSuite("custom")), "expert")]},
            "no scripted team",
        ),
    ],
)
def test_what_cannot_be_generated_is_refused(changes, fault):
    with pytest.raises(InputError, match=fault):
        load(**changes)


def test_data_is_generated_once_whatever_the_seed(monkeypatch, cache):
    put_recorded("dataset", FIVE)  # of no use to this run
    [first], [line] = load(seed=1)
    assert (first.origin, first.simulator_version) == ("generated", SIMULATOR_VERSION)
    assert f"8 generated episodes (mean return {first.episodes.returns.mean():.2f})" in line
    shutil.rmtree(cache)
    assert load(seed=2, shuffle=True)[0][0].fingerprint == first.fingerprint
    monkeypatch.delattr(generation, "generate")
    assert_same(load(seed=3)[0][0].episodes, first.episodes)


def test_generated_medium_expert_is_its_two_halves(monkeypatch):
    monkeypatch.setattr(behaviour, "BATCH_EPISODES", 3)
    [mixed], [_] = load([(TASK, "medium-expert")])
    halves, _ = load([(TASK, "medium"), (TASK, "expert")], size=4)
    for first, half in zip((0, 4), halves, strict=True):
        assert_same(mixed.episodes.select(first + np.arange(4)), half.episodes)


def test_another_seed_is_another_entry(monkeypatch, cache):
    load()
    monkeypatch.setattr(generation, "DATA_SEED", 99)
    assert "now cached" in load()[1][0]
    assert len(list(cache.rglob("card.json"))) == 2


@pytest.mark.parametrize(
    ("name", "edited"),
    [
        ("4m", "envs/smac/scripted.py"),
        ("3m", "envs/smac/teams/3m.npz"),
        ("cn-2", "envs/navigation/scripted.py"),
        ("cn-2", "envs/navigation/grid.py"),
    ],
)
def test_edited_rules_are_never_served_old_data(monkeypatch, tmp_path, name, edited):
    copy = tmp_path / "package"
    shutil.copytree(fingerprints._PACKAGE, copy, ignore=shutil.ignore_patterns("__pycache__"))
    sources = [(find_task(name), "expert")]
    load(sources)
    monkeypatch.setattr(fingerprints, "_PACKAGE", copy)
    assert "read from" in load(sources)[1][0]
    (copy / edited).write_bytes((copy / edited).read_bytes() + b"# edited")
    assert "now cached" in load(sources)[1][0]


def test_another_version_of_the_simulator_is_never_served_old_data(monkeypatch):
    load()
    monkeypatch.setattr(shipped_teams, "SIMULATOR_VERSION", SIMULATOR_VERSION + 1)
    assert "now cached" in load()[1][0]


def test_a_fingerprint_of_no_file_is_an_error():
    with pytest.raises(FileNotFoundError, match="moved"):
        fingerprints.source_fingerprint("main.py", "moved/*.py")


def test_navigation_data_comes_from_no_simulator():
    [source], [line] = load([(find_task("cn-3"), "medium-expert")])
    assert (source.origin, source.simulator_version) == ("generated", None)
    assert source.episodes.returns[4:].tolist() == [1, 1, 1, 1]
    assert "simulator" not in line


def change_a_reward(entry):
    with h5py.File(entry / "part_0.h5", "r+") as file:
        file["reward"][0, 0] = 5


@pytest.mark.parametrize(
    "damage",
    [
        change_a_reward,
        lambda entry: (entry / "part_0.h5").write_text("cut"),
        lambda entry: (entry / "part_0.h5").unlink(),
        lambda entry: (entry / "card.json").unlink(),
        lambda entry: (shutil.rmtree(entry), entry.touch()),
    ],
)
def test_a_damaged_entry_is_healed(cache, damage):
    [first], _ = load()
    damage(next(cache.rglob("card.json")).parent)
    for note in ("now cached", "read from"):
        [again], [line] = load()
        assert again.fingerprint == first.fingerprint
        assert note in line


def test_an_unwritable_cache_is_only_slower(cache):
    cache.write_text("a file in the way")
    [source], [line] = load()
    assert len(source.episodes) == 8
    assert "not cached (set SD_CQL_CACHE" in line


def test_the_default_cache_folder(monkeypatch, tmp_path):
    monkeypatch.delenv("SD_CQL_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    load()
    assert len(list(tmp_path.glob("xdg/sd-cql/datasets/3m/medium/*/part_0.h5"))) == 1


def test_only_old_drafts_are_removed(cache):
    old, new = (cache / "datasets/3m/medium" / name for name in (".old.draft", ".new.draft"))
    old.mkdir(parents=True)
    new.mkdir()
    os.utime(old, (0, 0))
    load()
    assert (old.exists(), new.exists()) == (False, True)


def test_two_runs_on_an_empty_cache_agree_and_a_third_needs_no_numba(cache):
    script = """
import sys
from sd_cql.envs.lookup import find_task
from sd_cql.experiment.data.find import load_sources
[source] = load_sources([(find_task("3m"), "medium")], folder=None, size=8, shuffle=False,
                        run_name=None, seed=0, say=len)
print(source.fingerprint, "numba" in sys.modules, "torch" in sys.modules)
"""
    expected = load()[0][0].fingerprint
    shutil.rmtree(cache)
    command = [sys.executable, "-c", script]
    children = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    assert [child.communicate()[0].split()[0] for child in children] == [expected] * 2
    assert len(list((cache / "datasets/3m/medium").iterdir())) == 1
    assert subprocess.check_output(command, text=True).split() == [expected, "False", "False"]


def test_losing_the_race_to_write_is_harmless(monkeypatch, cache):
    generate = generation.generate

    def overtaken(*arguments):
        monkeypatch.setattr(generation, "generate", generate)
        load()
        return generate(*arguments)

    monkeypatch.setattr(generation, "generate", overtaken)
    assert "now cached" in load()[1][0]
    assert len(list((cache / "datasets/3m/medium").iterdir())) == 1
