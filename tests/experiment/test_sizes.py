"""What cannot fit in memory is refused before any work, with the option to lower."""

import pytest

from sd_cql.experiment.settings import sizes
from sd_cql.experiment.settings.configure import configure
from sd_cql.utils import memory
from sd_cql.utils.errors import InputError
from tests.tiny_runs import at, command, enter_project, refusal

GIB = 1 << 30


@pytest.mark.parametrize(
    ("words", "option"),
    [
        ("with test_nepisode=100000 test_tasks=64m", "test_nepisode"),
        ("--config=wsac_n --env-config=four_rooms with batch_size=1e10", "batch_size"),
        ("--config=relational with batch_size=1e8", "batch_size"),
        ("--config=qmix with env_args.map_name=27m_vs_30m", "buffer_size"),
        ("--config=qmix with env_args.map_name=25m batch_size_run=50000", "batch_size_run"),
        ("with offline_data_size=1e6", "offline_data_size"),
        ("collect 25m --episodes 20000", "--episodes"),
        ("sweep with test_nepisode=100000 test_tasks=64m", "test_nepisode"),
    ],
)
def test_an_oversized_command(words, option, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(memory, "free_memory", lambda: 4 * GIB)
    assert refusal(words.split(), capsys).endswith(f"set a smaller {option}")
    assert not list(tmp_path.iterdir())


def test_a_large_replay_buffer_is_announced(monkeypatch):
    monkeypatch.setattr(memory, "free_memory", lambda: 64 * GIB)
    (line,) = sizes.check_sizes(configure("qmix", None, {"env_args.map_name": "27m_vs_30m"}))
    assert "replay buffer may grow to 3" in line
    assert not sizes.check_sizes(configure("qmix", "sc2", {}))


def test_a_gpus_memory_counts(monkeypatch):
    monkeypatch.setattr(sizes, "free_gpu_memory", lambda device: GIB // 10)
    with pytest.raises(InputError, match="of GPU memory is free; set a smaller batch_size"):
        sizes.check_sizes(configure("relational", None, {"batch_size": 10**6}))


def test_running_out_later_is_one_line(tmp_path, monkeypatch, capsys):
    enter_project(tmp_path, monkeypatch)
    with at("update", 2, lambda *_: bytearray(1 << 60)):
        assert "out of memory; set a smaller batch_size" in refusal(command(), capsys, 1)
