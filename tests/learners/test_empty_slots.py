"""Slots that a family declares empty change no loss."""

import pytest
import torch

from sd_cql.experiment.settings.configure import configure
from sd_cql.runners.updates import build_learner
from tests.modules.depot import DEPOT, depot_episodes, depot_settings
from tests.training import CPU, whole_batch

CASES = {
    "sd_cql": {"cql_weight": 0},  # its sampled actions depend on the number of slots
    "sd_cql_no_bc": {"cql_weight": 0, "reconstruction": "change"},
    "odis": {},
    "hissd": {},
    "omiga": {},
    "updet": {},
    "stairs": {"token_dropout": 0},
    "cfcql": {"agent": "transformer", "mixer": "attention"},
}


@pytest.mark.parametrize("algorithm", CASES)
def test_empty_slots_change_no_loss(algorithm, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = configure(algorithm, None, depot_settings() | CASES[algorithm])
    learner = build_learner(config, DEPOT, CPU)
    learner.step = 0
    batches = (whole_batch(depot_episodes(3, 2, spare)) for spare in ((0, 0), (2, 3)))
    small, padded = ((learner.stage.losses or learner.losses)(each)["loss"] for each in batches)
    torch.testing.assert_close(padded, small, atol=1e-5, rtol=1e-4)
