"""One transformer block with one head, as in UPDeT and ODIS."""

import torch
from torch import Tensor, nn

from sd_cql.modules.layers.packed import FoldedBlock


class TransformerBlock(nn.Module):
    """Attention, then a feed-forward layer, each with a residual connection and a layer norm."""

    def __init__(self, width: int, feed_forward_width: int) -> None:
        super().__init__()
        self.query = nn.Linear(width, width, bias=False)
        self.key = nn.Linear(width, width, bias=False)
        self.value = nn.Linear(width, width, bias=False)
        self.attention_output = nn.Linear(width, width)
        self.first_norm = nn.LayerNorm(width)
        self.expand = nn.Linear(width, feed_forward_width)
        self.contract = nn.Linear(feed_forward_width, width)
        self.second_norm = nn.LayerNorm(width)
        self._scale: float = width**-0.5

    def forward(self, tokens: Tensor, offsets: Tensor | None = None) -> Tensor:
        """From [agent, token, width] to the same. `offsets`, [agent, token], add to scores."""
        scores = self.query(tokens) @ self.key(tokens).transpose(1, 2) * self._scale
        scores = scores if offsets is None else scores + offsets[:, None]
        attended = self.attention_output(scores.softmax(-1) @ self.value(tokens))
        first = self.first_norm(tokens + attended)
        second: Tensor = self.second_norm(first + self.feed_forward(first))
        return second

    def feed_forward(self, tokens: Tensor) -> Tensor:
        update: Tensor = self.contract(self.expand(tokens).relu())
        return update

    def folded(self) -> FoldedBlock:
        """The same block with fewer matrices. Follow it with a layer from `fold_output`."""
        attention_bias, norm = self.attention_output.bias, self.first_norm
        expand, expand_bias = _after_norm(norm, self.expand)
        return FoldedBlock(
            query_key=self.query.weight.T @ self.key.weight * self._scale,
            value_output=self.value.weight.T @ self.attention_output.weight.T,
            first_affine=torch.stack([torch.ones_like(attention_bias), attention_bias]),
            expand=expand,
            expand_bias=expand_bias,
            contract=self.contract.weight.T,
            second_affine=torch.stack([norm.weight, norm.bias + self.contract.bias]),
        )

    def fold_output(self, layer: nn.Linear) -> tuple[Tensor, Tensor]:
        """The weight, [input, output], and bias that apply `layer` to the folded block's output."""
        return _after_norm(self.second_norm, layer)


def _after_norm(norm: nn.LayerNorm, layer: nn.Linear) -> tuple[Tensor, Tensor]:
    return (layer.weight * norm.weight).T, torch.addmv(layer.bias, layer.weight, norm.bias)
