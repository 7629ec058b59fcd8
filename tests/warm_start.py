"""Imported once by the process that tests fork others from, so that each starts at once."""

import torch._dynamo  # noqa: F401 - torch's optimisers import it

import sd_cql.experiment.sacred_run
import tests.tiny_runs  # noqa: F401

with sd_cql.make_env("3m", engine="builtin", threads=1) as env:
    env.step(env.reset().avail_actions.argmax(-1))
