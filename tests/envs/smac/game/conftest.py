import importlib.util
import shlex
import sys
import tempfile
from pathlib import Path

import pytest

from tests.envs.smac.game.installed import Installed, wait_until

ROOT = Path(__file__).parents[4]
FAKE = "from tests.envs.smac.game.fake_smac import"
FAKE_PACKAGES = {
    "smac/__init__.py": "",
    "smac/env/__init__.py": f"{FAKE} StarCraft2Env",
    "smac/env/starcraft2/__init__.py": "",
    "smac/env/starcraft2/maps.py": f"{FAKE} smac_maps",
    "pysc2/__init__.py": "",
    "pysc2/run_configs.py": f"{FAKE} get",
}


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """A game folder at SC2PATH. The test fails if it leaves a process or a temporary folder."""
    if sys.platform != "linux":
        pytest.skip("these tests watch processes through /proc")
    installed = Installed(tmp_path / "Star Craft")
    installed.create(["3m", "4m", "5m", "7m_vs_8m", "1s3z", "2s3z"])
    installed.temporary = tmp_path / "temporary"
    installed.temporary.mkdir()
    monkeypatch.setenv("SC2PATH", str(installed.folder))
    monkeypatch.setenv("TMPDIR", str(installed.temporary))
    monkeypatch.setattr(tempfile, "tempdir", str(installed.temporary))
    yield installed
    wait_until(lambda: not installed.running("game") and not installed.running("worker"), 10)
    wait_until(lambda: not list(installed.temporary.glob("s[cd]-*")), 10)


@pytest.fixture
def fake_smac(installed, tmp_path, monkeypatch):
    """`installed`, with `fake_smac.py` in the place of SMAC and pysc2."""
    installed.packages = tmp_path / "packages"
    for name, text in FAKE_PACKAGES.items():
        (installed.packages / name).parent.mkdir(parents=True, exist_ok=True)
        (installed.packages / name).write_text(text)
    monkeypatch.syspath_prepend(installed.packages)
    monkeypatch.setenv("PYTHONPATH", f"{installed.packages}:{ROOT}")
    return installed


@pytest.fixture
def stand_in(installed):
    """`installed`, with `stand_in.py` as its executable, for the real SMAC."""
    if not all(importlib.util.find_spec(name) for name in ("smac", "pysc2")):
        pytest.skip("needs SMAC and pysc2; see docs/starcraft.md")
    root, python = shlex.quote(str(ROOT)), shlex.quote(sys.executable)
    installed.executable.write_text(
        f'#!/bin/sh\ncd {root} && exec {python} -m tests.envs.smac.game.stand_in "$@"\n'
    )
    return installed
