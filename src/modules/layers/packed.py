"""A transformer block on packed tokens. Each function takes a compiled kernel if one fits."""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from sd_cql.components.packing import Packing
from sd_cql.modules.kernels import WIDTH, find_kernel


class FoldedBlock(NamedTuple):
    """A one-head block with its linear maps multiplied out. Matrices are [input, output].

    Each norm's gain and bias have moved into what follows it.
    """

    query_key: Tensor  # W_q W_k^T / sqrt(width)
    value_output: Tensor  # W_v W_o
    first_affine: Tensor  # [2, width]: ones, and the attention's bias
    expand: Tensor
    expand_bias: Tensor
    contract: Tensor
    second_affine: Tensor  # [2, width]: the first norm's gain, and all biases before the second

    def finish(self, tokens: Tensor, mixed: Tensor) -> Tensor:
        """The block's output, without its last gain and bias, given the attention's means."""
        first = add_and_normalise(mixed @ self.value_output, tokens, self.first_affine)
        hidden = torch.addmm(self.expand_bias, first, self.expand).relu_()
        return add_and_normalise(hidden @ self.contract, first, self.second_affine)


def add_and_normalise(update: Tensor, skip: Tensor, affine: Tensor) -> Tensor:
    """LayerNorm(update + skip * affine[0] + affine[1]), with no gain or bias after it.

    `update` and `skip` are [token, width]. `update` may be overwritten.
    """
    if kernel := find_kernel("norm", update):
        return kernel(update, skip, affine)
    gain, bias = affine.unbind()
    return functional.layer_norm(torch.addcmul(update + bias, skip, gain), skip.shape[-1:])


def attend(queries: Tensor, tokens: Tensor, packing: Packing, hidden: Tensor | None) -> Tensor:
    """For each token's query, the softmax-weighted mean of its agent step's tokens.

    `queries`, `tokens` and the result are [token, width]. `hidden`, [agent step, width], is one
    more key and value in each agent step. Queries may be given for the first kinds only.
    """
    if kernel := find_kernel("attention", tokens):
        return kernel(
            queries, tokens, tokens.new_empty(0, WIDTH) if hidden is None else hidden, packing
        )
    members = packing.members
    asking = queries[members.clamp(max=len(queries) - 1)]
    mixed = _attend_densely(asking, tokens[members], packing.log_counts, hidden)
    return mixed.flatten(0, 1)[packing.places[: len(queries)]]


def unroll_hidden_state(
    tokens: Tensor, packing: Packing, block: FoldedBlock, output: Tensor, output_bias: Tensor
) -> Tensor:
    """The hidden state that each agent step starts from, [agent step, width].

    `output` and `output_bias` map the block's result for the hidden state's token to the next one.
    """
    if len(block.contract) % WIDTH == 0 and (kernel := find_kernel("recurrence", tokens)):
        return kernel(packing, tokens, *block, output, output_bias)
    widths = packing.widths.tolist()
    keys, log_counts = tokens[packing.members].split(widths), packing.log_counts.split(widths)
    states = [tokens.new_zeros(widths[0], tokens.shape[1])]
    for time, (_, going_on) in enumerate(pairwise(widths)):
        hidden = states[-1][:going_on]
        query = (hidden @ block.query_key)[:, None]
        mixed = _attend_densely(query, keys[time][:going_on], log_counts[time][:going_on], hidden)
        states.append(torch.addmm(output_bias, block.finish(hidden, mixed.squeeze(1)), output))
    return torch.cat(states)


def _attend_densely(
    queries: Tensor, keys: Tensor, log_counts: Tensor, hidden: Tensor | None
) -> Tensor:
    """`attend` on queries [agent step, query, width] and keys [agent step, entity, width]."""
    if hidden is not None:
        keys = torch.cat([keys, hidden[:, None]], dim=1)
        log_counts = functional.pad(log_counts, (0, 1))
    scores = torch.baddbmm(log_counts[:, None].to(keys.dtype), queries, keys.mT)
    return scores.softmax(-1) @ keys
