import importlib.util
import json
import shutil
import subprocess
import sys

import pytest

from sd_cql.envs.lookup import find_task
from sd_cql.envs.smac.game.installation import check_installation, game_folder, game_is_installed
from sd_cql.envs.smac.game.registry import registry_entry
from sd_cql.envs.smac.scenarios import published_maps, read_table
from sd_cql.utils.errors import InputError


def complaint(*names):
    with pytest.raises(InputError) as error:
        check_installation([find_task(name) for name in names or ["3m"]])
    assert "\n" not in str(error.value)
    return str(error.value)


@pytest.mark.skipif(sys.platform != "linux", reason="the default folder is Linux's")
def test_a_game_counts_as_installed_even_when_broken(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("SC2PATH", "")
    assert not game_is_installed()
    assert "StarCraftII is not a folder; run install_sc2.sh" in complaint()
    monkeypatch.setenv("SC2PATH", "~/nowhere")
    assert game_is_installed()
    assert f"{tmp_path}/nowhere is not a folder" in complaint()
    monkeypatch.delenv("SC2PATH")
    (tmp_path / "StarCraftII").mkdir()
    assert game_is_installed()
    assert "holds no Versions/Base*" in complaint()


def test_a_whole_installation_passes_without_a_launch(fake_smac):
    check_installation([find_task("3m"), find_task("7m_vs_8m")])
    assert not fake_smac.events("launch")
    assert not list(fake_smac.temporary.iterdir())


def test_a_broken_executable_is_named(fake_smac):
    fake_smac.executable.chmod(0o644)
    assert "chmod +x" in complaint()
    (fake_smac.folder / "Versions" / "Base100000").mkdir()  # pysc2 takes the highest
    assert "Base100000/SC2_x64 is missing" in complaint()


def test_every_missing_and_unknown_map_is_named(fake_smac):
    message = complaint("3m", "8m", "10m_vs_11m", "8m", "20m", "9s9z")
    assert "lacks 8m.SC2Map, 10m_vs_11m.SC2Map;" in message
    assert "no map for 20m, 9s9z; put 20m.SC2Map in " in message


def test_a_users_own_map_file_is_accepted(fake_smac):
    assert "no map for 20m" in complaint("20m")
    (fake_smac.maps / "20m.SC2Map").touch()
    check_installation([find_task("20m")])


def test_absent_smac_is_explained(installed, monkeypatch):
    monkeypatch.setitem(sys.modules, "smac", None)
    assert "SMAC is not installed" in complaint()


def test_the_unrelated_smac_package_is_recognised_without_importing_it(fake_smac):
    shutil.rmtree(fake_smac.packages / "smac" / "env")
    (fake_smac.packages / "smac" / "__init__.py").write_text("raise SystemExit")
    assert "unrelated optimiser" in complaint()


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("raise TypeError('Descriptors cannot be created directly.\\nMore')", "protobuf==3.20.3"),
        ("import a_lost_dependency", "No module named 'a_lost_dependency'"),
        ("import os; os._exit(1)", "SMAC cannot start"),
    ],
)
def test_a_smac_that_cannot_be_imported_is_explained(fake_smac, line, advice):
    (fake_smac.packages / "smac" / "env" / "__init__.py").write_text(line)
    assert advice in complaint()


def test_the_adapter_imports_nothing_heavy():
    script = "import sys, sd_cql.envs.smac.game.environment; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numba", "torch", "smac", "pysc2", "google.protobuf"} & set(modules)


def test_registry_entries():
    keys = ("n_agents", "n_enemies", "limit", "a_race", "b_race", "unit_type_bits", "map_type")
    for name, values in {
        "7m_vs_8m": (7, 8, 90, "T", "T", 0, "marines"),
        "1s4z": (5, 5, 130, "P", "P", 2, "stalkers_and_zealots"),
    }.items():
        assert registry_entry(find_task(name)) == dict(zip(keys, values, strict=True))


def test_the_published_maps_are_those_read_from_the_map_files(reference_data):
    scenarios = json.loads((reference_data / "scenarios.json").read_text())["scenarios"]
    assert set(published_maps()) == {*scenarios, *read_table("battles.yaml")}


def test_on_macos_the_games_own_note_says_where_it_is(tmp_path, monkeypatch):
    note = tmp_path / "ExecuteInfo.txt"
    note.write_text(
        "executable = /Volumes/My Disk/SC II/Versions/Base1/SC2.app/Contents/MacOS/SC2\n"
    )
    monkeypatch.delenv("SC2PATH", raising=False)
    monkeypatch.setattr("sd_cql.envs.smac.game.installation._MACOS", True)
    monkeypatch.setattr("sd_cql.envs.smac.game.installation._EXECUTE_INFO", str(note))
    assert str(game_folder()) == "/Volumes/My Disk/SC II"


def test_smacv2_needs_its_own_package(fake_smac):
    assert "SMACv2 is not installed" in complaint("zerg_5_vs_5") or importlib.util.find_spec(
        "smacv2"
    )
