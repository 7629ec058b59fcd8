"""What cannot fit in memory is refused before any work, with the option to lower."""

import resource
from pathlib import Path

import psutil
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
        ("--config=wsac_n --env-config=four_rooms with hidden_dim=4096", "hidden_dim"),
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


@pytest.mark.parametrize(
    ("own", "file"),
    [("0::/job/step", "job/memory.max"), ("4:memory:/job", "memory/memory.limit_in_bytes")],
)
def test_a_control_groups_limit_counts(tmp_path, monkeypatch, own, file):
    (tmp_path / file).parent.mkdir()
    (tmp_path / file).write_text(f"{psutil.Process().memory_info().rss + GIB // 10}\n")
    (tmp_path / "memory.max").write_text("max\n")
    (tmp_path / "own").write_text(own)
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    monkeypatch.setattr(memory, "_OWN_GROUPS", tmp_path / "own")
    assert memory.free_memory() == pytest.approx(GIB / 10, rel=0.2)


@pytest.mark.skipif(not Path("/proc").exists(), reason="needs Linux")
def test_a_ulimit_counts():
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(
        resource.RLIMIT_AS, (psutil.Process().memory_info().vms + GIB // 4, before[1])
    )
    try:
        assert memory.free_memory() <= GIB / 4
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


def test_running_out_later_is_one_line(tmp_path, monkeypatch, capsys):
    enter_project(tmp_path, monkeypatch)
    with at("update", 2, lambda *_: bytearray(1 << 60)):
        assert "out of memory; set a smaller batch_size" in refusal(command(), capsys, 1)
