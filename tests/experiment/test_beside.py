"""A run beside other things: an old GPU, a database that fails, and the caller's own state."""

import random
import warnings

import mongomock
import mongomock.gridfs
import numpy as np
import pymongo
import pytest
import torch

from sd_cql.cli.main import main
from sd_cql.experiment import observers
from sd_cql.utils import machine
from tests.tiny_runs import at, command, enter_project, status

QUICK = {"t_max": 2, "use_tensorboard": False, "test_tasks": "none"}


@pytest.fixture(autouse=True)
def run(tmp_path, monkeypatch):
    machine._try_gpu.cache_clear()
    yield enter_project(tmp_path, monkeypatch)
    machine._try_gpu.cache_clear()


def old_card(patch, ones=torch.ones):
    def no_kernel(*shape, device=None, **options):
        if device == "cuda":
            raise RuntimeError("CUDA error: no kernel image is available\nMany more lines")
        return ones(*shape, device=device, **options)

    patch.setattr(torch.cuda, "is_available", lambda: True)
    patch.setattr(torch, "ones", no_kernel)


def old_driver(patch):
    def is_available():
        warnings.warn("CUDA initialization: The NVIDIA driver is too old", stacklevel=1)
        return False

    patch.setattr(torch.cuda, "is_available", is_available)


@pytest.mark.parametrize(("fault", "cause"), [(old_card, "no kernel"), (old_driver, "too old")])
def test_an_old_gpu_gives_the_cpu_and_one_line(fault, cause, capsys):
    with pytest.MonkeyPatch.context() as patch:
        fault(patch)
        assert machine.choose_device(True).type == "cpu"
    assert main(command(**QUICK, use_cuda=True)) == 0
    (line,) = (each for each in capsys.readouterr().out.splitlines() if "GPU" in each)
    assert line.startswith("Running on the CPU")
    assert cause in line


def test_a_run_on_the_cpu_leaves_cuda_and_the_callers_generators_alone(monkeypatch):
    def states():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    touched, before = [], states()
    for name in ("manual_seed_all", "get_rng_state", "_lazy_init"):
        monkeypatch.setattr(torch.cuda, name, lambda *_, name=name: touched.append(name))
    monkeypatch.setattr(machine, "_try_gpu", lambda: touched.append("a kernel"))
    assert main(command(**QUICK)) == 0
    monkeypatch.undo()
    assert (touched, states() == before) == ([], True)


def test_a_lost_database_is_tried_briefly_and_reported(run, monkeypatch, capsys):
    client, options, tries = mongomock.MongoClient(), {}, []
    mongomock.gridfs.enable_gridfs_integration()
    monkeypatch.setattr(pymongo, "MongoClient", lambda *_, **each: options.update(each) or client)

    def gone(collection, *_, **__):
        tries.append(collection.name)
        raise pymongo.errors.ServerSelectionTimeoutError("no server")

    with at("update", 2, lambda *_: monkeypatch.setattr(mongomock.Collection, "update_one", gone)):
        assert main([*command(**QUICK), "-m", "lab"]) == 0
    assert options["serverSelectionTimeoutMS"] == observers.MONGO_MILLISECONDS
    assert (status(run), len(tries) <= 3) == ("COMPLETED", True)
    assert "the copy that -m keeps is incomplete" in capsys.readouterr().out.splitlines()[-1]
