"""Registers the plug-in. Classes are named as text, so that `sd-cql --help` imports no torch."""

from pathlib import Path

from sd_cql import envs, learners
from sd_cql.plugins import add_config_folder

learners.REGISTRY["smoothed_bc"] = "sd_cql_example.learner:SmoothedBCLearner"
learners.REGISTRY["weighted_bc"] = "sd_cql_example.critic:WeightedBCLearner"
envs.REGISTRY["street"] = "sd_cql_example.suite:StreetSuite"
add_config_folder(Path(__file__).with_name("config"))
