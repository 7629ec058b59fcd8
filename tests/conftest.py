import os
import random
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

_RUN_SEEDS = random.Random()  # for runs that name no seed


def pytest_runtest_setup():
    """Each test and its fixtures draw the same numbers every time."""
    _RUN_SEEDS.seed(0)
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def reference_data():
    folder = os.environ.get("SD_CQL_REFERENCE_DATA")
    if not folder:
        pytest.skip("set SD_CQL_REFERENCE_DATA to the folder of real-game recordings")
    return Path(folder).resolve()


@pytest.fixture(scope="session", autouse=True)
def isolated_machine(tmp_path_factory):
    """Keep the tests away from the user's dataset cache and StarCraft II installation."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SD_CQL_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("SC2PATH", raising=False)
        patch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
        patch.setattr("sd_cql.utils.console._POLL", 3600)  # no output that depends on the clock
        drawn = SimpleNamespace(randbelow=_RUN_SEEDS.randrange)
        patch.setattr("sd_cql.experiment.settings.configure.secrets", drawn)
        yield
