import tracemalloc

import h5py
import numpy as np
import pytest

from sd_cql.components.episodes import Episodes
from sd_cql.components.layout import Block, Family, Layout, TaskSpec
from sd_cql.datasets import footprint as memory
from sd_cql.datasets.formats import hdf5
from sd_cql.datasets.formats.reading import select
from sd_cql.envs.lookup import find_task
from sd_cql.utils.errors import InputError
from tests.datasets.samples import TASK, assert_same, padded, random_episodes, save

EPISODES = random_episodes(24)


@pytest.fixture
def run(tmp_path):
    return tmp_path / "3m" / "medium" / "run"


def read(run, quality="medium", task=TASK, **options):
    return select(run.parents[2], task, quality, **options).read()


def refusal(run, **options):
    with pytest.raises(InputError) as caught:
        read(run, **options)
    message = str(caught.value)
    assert "\n" not in message
    assert "; " in message  # the cause, then the fix
    return message


def save_in_parts(run, count, **options):
    for number, chosen in enumerate(np.split(np.arange(len(EPISODES)), count)):
        save(run / f"part_{number}.h5", padded(EPISODES.select(chosen)), **options)


def test_real_file_has_the_published_return_and_equals_a_plain_read(reference_data):
    episodes = select(reference_data / "dataset", TASK, "medium", size=2000).read()
    assert len(episodes) == 2000
    assert f"{episodes.returns.mean():.2f}" == "14.00"
    with h5py.File(next(reference_data.glob("dataset/3m/medium/*/part_0.h5"))) as file:
        filled = file["filled"][..., 0] == 1
        for name in ("obs", "state", "avail_actions", "actions", "reward", "terminated"):
            assert np.array_equal(getattr(episodes, name).ravel(), file[name][:][filled].ravel())


@pytest.mark.parametrize(
    ("n", "quality", "mean"),
    [(2, "expert", 1.0), (2, "medium", 0.438), (4, "expert", 0.447), (4, "medium", 0.034)],
)
def test_real_navigation_files(reference_data, n, quality, mean):
    own, ally, enemy = (Block(kind, ("row", "column")) for kind in ("own", "ally", "enemy"))
    family = Family("navigation", (own, ally, enemy), (ally, enemy), tuple("sudlr"), False, False)
    task = TaskSpec(f"cn-{n}", Layout(family, n, n), 50)
    episodes = select(reference_data / "dataset", task, quality).read()
    assert episodes.returns.mean() == pytest.approx(mean, abs=6e-4)


@pytest.mark.parametrize("block_bytes", [1, 60_000, 1 << 24])
@pytest.mark.parametrize("options", [{}, {"compression": "gzip"}])
@pytest.mark.parametrize("count", [1, 12])
def test_parts_join_in_numeric_order_at_any_block_size(
    run, monkeypatch, block_bytes, options, count
):
    monkeypatch.setattr(hdf5, "BLOCK_BYTES", block_bytes)
    save_in_parts(run, count, **options)
    assert_same(read(run), EPISODES)
    chosen = np.sort(np.random.default_rng(5).choice(24, 7, replace=False))
    assert_same(read(run, size=7, rng=np.random.default_rng(5)), EPISODES.select(chosen))


@pytest.mark.parametrize(("size", "first"), [(1, 23), (9, 15), (24, 0), (2000, 0), (0, 0), (-1, 0)])
def test_size_keeps_the_last_episodes(run, size, first):
    save_in_parts(run, 3)
    assert_same(read(run, size=size), EPISODES.select(np.arange(first, 24)))


@pytest.mark.parametrize(
    ("size", "medium", "expert"), [(8, 4, 4), (5, 2, 3), (1, 0, 1), (0, 24, 6)]
)
def test_medium_expert_takes_the_last_of_each_half(run, size, medium, expert):
    experts = random_episodes(6, seed=1)
    save_in_parts(run, 2)
    save(run.parents[1] / "expert" / "other" / "part_0.h5", padded(experts))
    halves = [EPISODES.select(np.arange(24 - medium, 24)), experts.select(np.arange(6 - expert, 6))]
    assert_same(read(run, "medium-expert", size=size), Episodes.concatenate(halves))


def test_of_several_runs_one_must_be_named(run):
    save_in_parts(run, 1)
    save(run.with_name("earlier") / "part_0.h5", padded(random_episodes(2)))
    save(run.parent / "part_0.h5", padded(random_episodes(3)))
    save(run / "old" / "part_0.h5", padded(random_episodes(4)))
    assert "4 datasets: its own parts (.), earlier, run, run/old; " in refusal(run)
    assert "2 datasets: earlier, run; " in refusal(run, run_name="earlier,run")
    for name, count in {".": 3, "run/old": 4, "run": 24, "of_another_task, run": 24}.items():
        assert len(read(run, run_name=name)) == count
    assert len(read(run, run_name="earlier")) == 2
    assert "did you mean 'earlier'?" in refusal(run, run_name="earlyer")


@pytest.mark.parametrize("name", ["extra.h5", "part_1.h5.gz", "part_1.h5.crdownload"])
def test_data_beside_the_parts_is_never_left_out(run, name):
    save_in_parts(run, 1)
    (run / "part_0 (1).h5").write_bytes((run / "part_0.h5").read_bytes())
    assert len(read(run)) == 24
    save(run / name, padded(random_episodes(2)))
    assert f"{name} would be left out" in refusal(run)


def test_a_mixture_that_could_be_two_things_is_refused(run):
    for count, quality in enumerate(("medium/a", "expert/a", "medium-expert/b"), 2):
        save(run.parents[1] / quality / "part_0.h5", padded(random_episodes(count)))
    assert "or a mixture of" in refusal(run, quality="medium-expert")
    assert [len(read(run, "medium-expert", run_name=name)) for name in "ab"] == [5, 4]


def test_stray_files_are_ignored(run):
    save_in_parts(run, 2)
    for folder in (run, run.parent):
        for name in (".DS_Store", "._part_0.h5", "README", "part_0.h5.bak", "party.txt"):
            (folder / name).write_text("stray")
    (run / "part_1 (copy).h5").write_text("stray")
    (run.parent / "sketches").mkdir()
    save(run.parent / ".run2.1f.draft" / "part_0.h5", {})
    assert_same(read(run), EPISODES)


@pytest.mark.parametrize("name", ["run/data.hdf5", "run/Part_0.H5", "part_0.h5"])
def test_other_names_and_no_run_folder(run, name):
    save(run.parent / name, padded(EPISODES))
    assert_same(read(run), EPISODES)


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_a_part_that_the_users_code_still_has_open(run, mode):
    with h5py.File(save(run / "part_0.h5", padded(EPISODES)), mode):
        assert_same(read(run), EPISODES)


def test_other_types_shapes_and_padding(run):
    arrays = {name: np.float64(values) for name, values in padded(EPISODES, slots=25).items()}
    del arrays["actions_onehot"]
    arrays["obs"][arrays["filled"][..., 0] == 0] = np.nan
    for name in ("actions", "reward", "terminated", "filled"):
        arrays[name] = arrays[name][..., 0]
    save(run / "part_0.h5", arrays)
    assert_same(read(run), EPISODES)


def test_episodes_cut_short_are_valid(run):
    arrays = padded(EPISODES)
    arrays["terminated"][3] = 0
    save(run / "part_0.h5", arrays)
    episodes = read(run)
    assert np.array_equal(episodes.lengths, EPISODES.lengths)
    assert np.flatnonzero(~episodes.terminated[episodes.starts + episodes.lengths - 1]) == [3]


def test_the_final_row_is_made_harmless(run):
    arrays, final = padded(EPISODES), EPISODES.lengths[0]
    for name, value in {"actions": -1, "avail_actions": 0, "terminated": 1}.items():
        arrays[name][0, final] = value
    save(run / "part_0.h5", arrays)
    episodes = read(run)
    assert episodes.actions[final].tolist() == [0, 0, 0]
    assert episodes.avail_actions[final, :, 0].all()
    assert np.array_equal(episodes.returns, EPISODES.returns)
    assert np.array_equal(episodes.terminated, EPISODES.terminated)


@pytest.mark.parametrize(
    ("name", "value", "fault"),
    [
        ("obs", np.nan, "'obs' holds NaN or infinity at step 1"),
        ("state", -np.inf, "'state' holds NaN or infinity at step 1"),
        ("reward", 1e300, "'reward' holds NaN or infinity at step 1"),
        ("actions", 9, "outside the range 0 to 8 at step 1"),
        ("actions", -1, "outside the range 0 to 8 at step 1"),
        ("actions", np.nan, "not a whole number at step 1"),
        ("avail_actions", 0, "marked unavailable in 'avail_actions' at step 1"),
        ("avail_actions", np.nan, "not 0 or 1 at step 1"),
        ("terminated", 1, "outside the last filled slot but one at step 1"),
        ("filled", 0, "not ones followed by zeros"),
    ],
)
def test_a_bad_value_is_located(run, monkeypatch, name, value, fault):
    monkeypatch.setattr(hdf5, "BLOCK_BYTES", 1000)
    arrays = padded(EPISODES)
    arrays[name] = np.float64(arrays[name])
    arrays[name][17, 1] = value
    path = save(run / "part_0.h5", arrays)
    message = refusal(run, size=10)
    assert str(path) in message
    assert f"{fault} in episode 17" in message
    assert len(read(run, size=6)) == 6  # only the episodes kept are read


@pytest.mark.parametrize(
    ("damage", "fault"),
    [
        (lambda path: path.unlink(), "is missing, although part_2.h5 exists"),
        (lambda path: path.write_bytes(b""), "is empty"),
        (lambda path: path.write_bytes(path.read_bytes()[:-500]), "is truncated"),
        (lambda path: path.write_text("<html>Quota exceeded</html>"), "not HDF5"),
        (lambda path: (path.unlink(), path.symlink_to("gone")), "cannot be opened"),
        (lambda path: save(path, {k: v[:0] for k, v in padded(EPISODES).items()}), "no episodes"),
        (lambda path: save(path, {}), "lacks the arrays obs, state"),
        (lambda path: save(path, padded(EPISODES) | {"reward": "text"}), "not a numeric array"),
        (lambda path: save(path, padded(EPISODES) | {"reward": np.ones((2, 61))}), "(2, 61)"),
        (lambda path: save(path, padded(EPISODES) | {"filled": np.eye(24, 61)}), "not ones"),
        (lambda path: save(path, padded(EPISODES) | {"filled": np.zeros((24, 61))}), "fewer than"),
        (lambda path: save(path, padded(random_episodes(2, 0, find_task("5m")))), "not data of"),
    ],
)
def test_a_bad_part_is_named(run, damage, fault):
    save_in_parts(run, 3)
    damage(run / "part_1.h5")
    message = refusal(run)
    assert str(run / "part_1.h5") in message
    assert fault in message


def test_a_damaged_chunk_is_refused(run):
    path = save(run / "part_0.h5", padded(EPISODES), compression="gzip")
    with h5py.File(path) as file:
        offset = file["obs"].id.get_chunk_info(0).byte_offset
    with path.open("r+b") as file:
        file.seek(offset + 20)
        file.write(bytes(50))
    assert f"{path} is truncated, damaged" in refusal(run)


def test_bad_folders(run):
    assert "cannot read" in refusal(run)
    run.mkdir(parents=True)
    assert f"{run} has no part_0.h5" in refusal(run)
    save(run / "part_0.h5", padded(EPISODES))
    save(run / "part_00.h5", padded(EPISODES))
    assert "are the same part" in refusal(run)


def test_a_map_with_the_same_shapes_is_told_by_its_units(tmp_path):
    task = find_task("2s3z")
    arrays = padded(random_episodes(2, task=task))
    arrays["state"][:, 0, [5, 12, 20, 27, 34]] = 1  # allies: two stalkers, three zealots
    for name in ("2s3z", "1s4z"):
        save(tmp_path / name / "medium" / "run" / "part_0.h5", arrays)
    run = tmp_path / "1s4z" / "medium" / "run"
    assert len(read(run, task=task)) == 2
    assert "not data of 1s4z: it has 2 ally stalkers, not 1" in refusal(run, task=find_task("1s4z"))


def test_a_huge_dataset_is_refused_from_its_shapes_alone(run):
    run.mkdir(parents=True)
    with h5py.File(run / "part_0.h5", "w") as file:
        for name, values in padded(EPISODES).items():
            file.create_dataset(name, (10**10, *values.shape[1:]), values.dtype, chunks=True)
    assert "past the limit" in refusal(run)


def test_the_memory_limit_counts_the_rows_kept(run, monkeypatch):
    save_in_parts(run, 2)
    n_bytes = len(EPISODES.reward) * (4 * 90 + 4 * 48 + 27 + 8 * 3 + 4 + 1)
    monkeypatch.setattr(memory, "MAX_BYTES", n_bytes)
    assert len(read(run)) == 24
    monkeypatch.setattr(memory, "MAX_BYTES", n_bytes - 1)
    assert "offline_data_size" in refusal(run)
    assert len(read(run, size=23)) == 23


def test_the_padded_arrays_are_never_whole_in_memory(run, monkeypatch):
    monkeypatch.setattr(hdf5, "BLOCK_BYTES", 100_000)
    save(run / "part_0.h5", padded(random_episodes(500)))
    selection = select(run.parents[2], TASK, "medium")
    tracemalloc.start()
    selection.read()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.3 * selection.n_bytes  # padded, they are six times as large
