import os
import pickle

import numpy as np
import pytest
import torch

from sd_cql.datasets.formats.reading import select
from sd_cql.utils.errors import InputError
from sd_cql.viz.recordings import read_recording
from tests.datasets.samples import TASK, assert_same, padded, random_episodes, save

EPISODES = random_episodes(6)


@pytest.fixture
def part(tmp_path):
    (tmp_path / "3m/medium/run").mkdir(parents=True)
    return tmp_path / "3m/medium/run/part_0.pkl"


def listed(episodes=EPISODES):
    arrays = padded(episodes)
    return [
        {name: torch.tensor(array[index : index + 1]) for name, array in arrays.items()}
        for index in range(len(episodes))
    ]


def read(part, **options):
    return select(part.parents[3], TASK, "medium", **options).read()


def refusal(part):
    with pytest.raises(InputError, match=r"^[^\n]*part_0\.pkl[^\n]*; [^\n]*$") as caught:
        read(part)
    return str(caught.value)


@pytest.mark.parametrize("seed", range(6))
def test_any_padding_split_and_torch_format_gives_the_same_episodes(part, seed):
    rng, episodes = np.random.default_rng(seed), random_episodes(8, seed)
    slots = episodes.lengths + 1 + rng.integers(3, size=8)
    cut = [
        {name: each[:, :count].clone() for name, each in episode.items()}
        for episode, count in zip(listed(episodes), slots, strict=True)
    ]
    split = rng.integers(1, 8)
    torch.save(cut[:split], part, _use_new_zipfile_serialization=bool(seed % 2))
    torch.save(cut[split:], part.with_stem("part_1"))
    assert_same(read(part), episodes)
    assert_same(read(part, size=3), episodes.select(np.arange(5, 8)))


def test_hdf5_joins_pickles_and_replaces_its_twin(part):
    part.write_text("never loaded")
    save(part.with_suffix(".h5"), padded(EPISODES.select(np.arange(2))))
    torch.save(listed()[2:], part.with_stem("part_1"))
    assert_same(read(part), EPISODES)


def test_a_rewritten_part_is_read_anew_and_can_be_watched(part):
    for count in (2, 6):
        torch.save(listed()[:count], part)
        assert len(read(part)) == count
    assert len(read_recording(part.parents[1], None, 4)[0].actions) == EPISODES.lengths[4]


@pytest.mark.parametrize(
    "write", [torch.save, lambda each, path: path.write_bytes(pickle.dumps(each))]
)
def test_pickled_code_never_runs(part, tmp_path, write):
    class Code:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    write([Code()], part)
    assert "objects other than tensors" in refusal(part)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("name", "change", "fault"),
    [
        ("obs", lambda x: x * np.nan, "'obs' holds NaN or infinity at step 0 in episode 4"),
        ("actions", lambda x: x + 9, "outside the range 0 to 8 at step 0 in episode 4"),
        ("actions", lambda x: x + 0.5, "not a whole number at step 0 in episode 4"),
        ("filled", lambda x: 1 - x, "not ones followed by zeros in episode 4"),
        ("reward", lambda x: x[:, :30], "'reward' has 30 slots in episode 4"),
        ("reward", lambda x: x * 1j, "not a numeric array"),
        ("state", lambda x: x[0], "'state' has shape (61, 48) in episode 4"),
        ("state", lambda x: x[..., :5], "shape (5,) in episode 4, but (48,) in episode 0"),
        ("state", lambda x: x.to_sparse(), "not a plain tensor in episode 4"),
        ("state", lambda x: None, "episode 4 has no tensor 'state'"),
    ],
)
def test_a_bad_episode_is_located(part, name, change, fault):
    episodes = listed()
    episodes[4][name] = change(episodes[4][name])
    torch.save(episodes, part)
    assert fault in refusal(part)


def test_a_bad_file_is_named(part):
    for content in ([], {"obs": torch.zeros(1)}):
        torch.save(content, part)
        assert "no list of episodes" in refusal(part)
    torch.save(listed(), part)
    whole, value = part.read_bytes(), EPISODES.obs[0, 0, :4].tobytes()
    for content in (whole[:-300], whole.replace(value, bytes(16)), b"<html>", b""):
        part.write_bytes(content)
        assert ("damaged" if content else "is empty") in refusal(part)
