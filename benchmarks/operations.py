"""Count the operations of one update on one task, on the path that a GPU takes.

    python benchmarks/operations.py [ALGORITHM [KEY=VALUE ...]]

It needs no GPU: the compiled CPU kernels are turned off, and a batch is not split. An operation is
a call in torch's profile that computes or copies something, and is one launch or so on a GPU.
"""

import sys
from collections import Counter
from contextlib import ExitStack
from unittest import mock

import torch
from torch.profiler import ProfilerActivity, profile

from sd_cql.components import tensors
from sd_cql.envs.lookup import find_task
from sd_cql.experiment.data.generate import generate
from sd_cql.experiment.settings.configure import configure
from sd_cql.modules import kernels
from sd_cql.runners import updates

TASK, EPISODES, UPDATES = "3m", 64, 5
CASES = (
    ("sd_cql", {}),
    ("sd_cql_e2e", {"sequence_length": 0}),
    ("sd_cql_e2e", {"sequence_length": 8}),
    ("stairs", {}),
    ("stairs", {"sequence_length": 8}),
    ("relational", {}),
)
# They allocate, or give another view of the same memory.
FREE = {
    *("empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided", "resize_"),
    *("as_strided", "as_strided_", "view", "_unsafe_view", "_reshape_alias", "reshape", "alias"),
    *("view_as", "expand", "expand_as", "select", "slice", "narrow", "split", "split_with_sizes"),
    *("chunk", "unbind", "squeeze", "squeeze_", "unsqueeze", "flatten", "unflatten", "t", "mT"),
    *("numpy_T", "transpose", "permute", "detach", "detach_", "lift_fresh", "resolve_conj"),
    *("resolve_neg", "result_type", "to", "contiguous", "item", "_local_scalar_dense"),
}
# They only call others, of which each is launched by itself.
COMPOSITE = {
    *("linear", "matmul", "layer_norm", "softmax", "log_softmax", "zeros", "zeros_like"),
    *("new_zeros", "ones_like", "select_backward", "slice_backward", "gather_backward", "pad"),
    *("index_select_backward", "constant_pad_nd", "index_copy", "index_add", "masked_fill"),
    *("baddbmm", "argsort", "scaled_dot_product_attention"),
}


def operations(event):
    """The names of the operations in a profiled call."""
    name = event.name.removeprefix("aten::")
    if name != event.name and name not in FREE | COMPOSITE:
        return [name]
    inner = [each for child in event.cpu_children for each in operations(child)]
    return [*inner, name] if name == "baddbmm" else inner


def count(algorithm, settings):
    """The mean number of each operation in an update."""
    cpu, task = torch.device("cpu"), find_task(TASK)
    config = configure(algorithm, None, {"seed": 1, "train_tasks": TASK, **settings})
    learner = updates.build_learner(config, task.layout.family, cpu)
    buffers = updates.build_buffers(learner, [generate(task, "medium", EPISODES)[0]])
    with ExitStack() as patches:
        patches.enter_context(mock.patch.dict(updates.TOKENS_AT_ONCE, cpu=None))
        patches.enter_context(mock.patch.object(kernels, "_kernels", return_value={}))
        for module in [each for name, each in sys.modules.items() if name.startswith("sd_cql")]:
            if vars(module).get("upload") is tensors.upload and module is not tensors:
                patches.enter_context(mock.patch.object(module, "upload", _copied))
        updates.update_once(learner, buffers)  # makes the optimiser's state
        with profile(activities=[ProfilerActivity.CPU]) as profiler:
            for _ in range(UPDATES):
                updates.update_once(learner, buffers)
    calls = [event for event in profiler.events() if event.cpu_parent is None]
    totals = Counter(name for call in calls for name in operations(call))
    return Counter({name: total / UPDATES for name, total in totals.items()})


def _copied(array, device):
    """An upload is free on a CPU, and a copy to a GPU."""
    return torch.from_numpy(array).clone()


if __name__ == "__main__":
    torch.set_num_threads(1)
    asked = sys.argv[1:] and [(sys.argv[1], dict(word.split("=") for word in sys.argv[2:]))]
    for algorithm, settings in asked or CASES:
        counts = count(algorithm, settings)
        common = ", ".join(f"{name} {number:.0f}" for name, number in counts.most_common(8))
        words = " ".join([algorithm, *(f"{key}={value}" for key, value in settings.items())])
        print(f"{words}: {counts.total():,.0f} operations ({common})")
