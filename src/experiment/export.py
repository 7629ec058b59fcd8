"""A checkpoint's policy as one ONNX model."""

import io
import json
import warnings
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sd_cql.components.layout import Layout
from sd_cql.components.scaling import scaled_vectors
from sd_cql.config.schema import TestPolicy
from sd_cql.controllers.portable import PortablePolicy
from sd_cql.envs.lookup import suite_for
from sd_cql.modules.base import set_tuned
from sd_cql.runs.checkpoints import Checkpoint
from sd_cql.utils.errors import InputError
from sd_cql.utils.extras import import_extra
from sd_cql.utils.text import plain

_FORMAT = 2  # 1 had no probabilities
_OPSET = 18
_OUTPUTS = ["actions", "next_hidden_state", "probabilities"]
_AXES = {
    "obs": {0: "agents", 1: "columns"},
    **{name: {0: "agents", 1: "n_actions"} for name in ("avail_actions", "probabilities")},
    **{name: {0: "agents"} for name in ("hidden_state", "actions", "next_hidden_state")},
}


def onnx_model(checkpoint: Checkpoint, mode: TestPolicy, seed: int) -> bytes:
    """Refuses an agent whose exported form does not play as it does, at two team sizes."""
    onnx, runtime = (import_extra(name, "export", "export") for name in ("onnx", "onnxruntime"))
    agent, family, settings = checkpoint.load_agent().eval(), checkpoint.family, checkpoint.settings
    set_tuned(agent, False)
    task = suite_for(settings).find_task(settings["train_tasks"][0])
    policy, layout = PortablePolicy(agent, task.layout, mode, task.best_return), task.layout
    added = bool(family.observed_features("enemy"))
    larger = Layout(family, layout.n_agents + 2, layout.n_enemies + added)
    layouts = [layout] if agent.layout else [larger, layout]

    content, example = io.BytesIO(), _inputs(policy, layouts[0])
    try:
        with warnings.catch_warnings(), torch.no_grad():
            # The newer exporter cannot follow a size that other sizes decide.
            warnings.simplefilter("ignore")
            names: Any = {
                "input_names": [*example],
                "output_names": _OUTPUTS,
                "dynamic_axes": _AXES,
            }
            arguments: Any = policy, tuple(example.values()), content
            torch.onnx.export(*arguments, dynamo=False, opset_version=_OPSET, **names)
            options = runtime.SessionOptions()
            options.log_severity_level, options.intra_op_num_threads = 4, 1
            session = runtime.InferenceSession(content.getvalue(), options)
            for inputs in (_inputs(policy, each) for each in layouts):
                found = session.run(None, {name: each.numpy() for name, each in inputs.items()})
                for ours, theirs in zip(policy(**inputs)[1:], found[1:], strict=True):
                    np.testing.assert_allclose(theirs, ours, atol=1e-3)
    except Exception as error:  # neither library has one error for this
        cause = plain(f"{type(error).__name__}: {error}")[:200]
        raise InputError(
            f"agent={settings['agent']} cannot be exported ({cause}); "
            "play it with sd_cql.load_policy"
        ) from error

    model = onnx.load_from_string(content.getvalue())
    for node in model.graph.node:
        if node.op_type == "RandomUniformLike":
            node.attribute.append(onnx.helper.make_attribute("seed", float(seed)))
    about = {
        "format": _FORMAT,
        "test_policy": mode,
        **{"algorithm": settings["name"], "step": checkpoint.step},
        **{"trained_on": checkpoint.trained_on, "hidden_size": policy.hidden_size},
        "layout": asdict(family),
        "only_size": agent.layout and [layout.n_agents, layout.n_enemies],
        "most_agents": 2**agent.extras.id_bits - 1 or None,
    }
    onnx.helper.set_model_props(model, {"sd_cql": json.dumps(about)})
    return bytes(model.SerializeToString())


def _inputs(policy: PortablePolicy, layout: Layout) -> dict[str, Tensor]:
    generator, count = torch.Generator().manual_seed(0), layout.n_agents
    obs = torch.rand(count, layout.obs_size, generator=generator)
    if (scaling := policy.agent.input_scaling) is not None:  # into the range of the training data
        (shift, scale), family = scaling, layout.family
        absolute = replace(family, roles=replace(family.roles, centred=()))
        inverse = torch.stack([-shift / scale, 1 / scale])
        obs = scaled_vectors(replace(layout, family=absolute), inverse, "obs", obs, torch.inf)
    hidden_state = torch.zeros(count, policy.hidden_size)
    hidden_state[:, -1] = torch.rand(count, generator=generator)
    return {
        "obs": obs,
        "avail_actions": torch.ones(count, layout.n_actions, dtype=torch.bool),
        "hidden_state": hidden_state,
    } | ({"reward": torch.zeros(())} if policy.agent.extras.return_to_go else {})
