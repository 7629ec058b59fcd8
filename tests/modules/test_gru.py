"""The GRU kernel against PyTorch's own cell."""

import copy

import numpy as np
import pytest
import torch

from sd_cql.modules.agents.rnn import unroll_gru


@pytest.mark.parametrize("seed", range(5))
def test_the_kernel_gives_the_cells_outputs_and_gradients(seed):
    torch.manual_seed(seed)
    generator = np.random.default_rng(seed)
    widths = np.sort(generator.integers(1, 8, generator.integers(1, 12)))[::-1].copy()
    cell = torch.nn.GRUCell(20, 64)
    inputs = torch.randn(widths.sum(), 20) * 10.0 ** (seed - 2)
    weights = torch.randn(widths.sum(), 64)

    def run(cell, inputs):
        outputs = unroll_gru(cell, inputs.requires_grad_(), widths)
        gradients = torch.autograd.grad((outputs * weights).sum(), [inputs, *cell.parameters()])
        return outputs, *gradients

    plain = run(copy.deepcopy(cell).double(), inputs.double())  # the kernel takes only float32
    for found, expected in zip(run(cell, inputs), plain, strict=True):
        assert (found - expected).abs().max() < 1e-4 * (1 + expected.abs().max())
