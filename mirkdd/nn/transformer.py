"""A pre-norm transformer encoder whose attention has a learned bias for each class of pairwise relation."""

from typing import NamedTuple

import numpy as np

from mirkdd.nn.backend import Tensor
from mirkdd.nn.network import Network

_BIAS_SCALE = 3
_MASK_PENALTY = 50  # nats, subtracted from the attention logit of a masked pair


class TransformerOutput(NamedTuple):
    """The result of a `Transformer`'s forward pass."""

    logits: Tensor
    """Shape (batch, tokens, classes)."""
    isolated_logits: Tensor
    """The logits of each token before any attention, same shape."""
    attention: Tensor
    """The attention weights of the last block, shape (batch, heads, tokens, tokens)."""


class Transformer(Network):
    """The layers ``embed_in`` and ``embed_out``, the attention blocks, and ``output``.

    Block ``i`` has ``block<i>.qkv_proj``, ``out_proj``, ``ffn_in`` and ``ffn_out``. All blocks share the parameter
    ``attention_bias``, shape (relations, heads).
    """

    def __call__(self, values: Tensor, relations: np.ndarray, attention_mask: np.ndarray) -> TransformerOutput:
        """Run the forward pass.

        Parameters
        ----------
        values
            Features, shape (batch, tokens, features).
        relations
            The row of ``attention_bias`` for each query and key, shape (batch, tokens, tokens).
        attention_mask
            True where the query may attend to the key, same shape.
        """
        embedded = values = self.apply_linear("embed_out", self.backend.relu(self.apply_linear("embed_in", values)))
        attention_bias = self._gather_attention_bias(relations, attention_mask)
        for block in (name.removesuffix(".qkv_proj") for name in self.layer_names if name.endswith(".qkv_proj")):
            attended, attention = self._attend(block, _normalize_rms(values), attention_bias)
            values = values + attended
            hidden = self.backend.relu(self.apply_linear(f"{block}.ffn_in", _normalize_rms(values)))
            values = values + self.apply_linear(f"{block}.ffn_out", hidden)
        logits, isolated_logits = (self.apply_linear("output", _normalize_rms(each)) for each in (values, embedded))
        return TransformerOutput(logits, isolated_logits, attention)

    def _gather_attention_bias(self, relations: np.ndarray, attention_mask: np.ndarray) -> Tensor:
        """Return each head's bias for each pair, masking included, shape (batch, heads, tokens, tokens)."""
        bias = _BIAS_SCALE * self.parameters["attention_bias"].T
        head_count, relation_count = bias.shape
        table = self.backend.concatenate([bias, bias - _MASK_PENALTY])
        column = relations + relation_count * ~attention_mask
        flat_indices = column[:, None] + 2 * relation_count * np.arange(head_count)[:, None, None]
        return self.backend.gather_rows(table.reshape(-1, 1), flat_indices)[..., 0]

    def _attend(self, block: str, values: Tensor, attention_bias: Tensor) -> tuple[Tensor, Tensor]:
        """Return the output of one block's multi-head self-attention, and its attention weights."""
        head_count = attention_bias.shape[1]
        projected = self.apply_linear(f"{block}.qkv_proj", values)
        heads = projected.reshape(*values.shape[:2], 3 * head_count, -1).swapaxes(1, 2)
        query, key, value = (heads[:, index * head_count : (index + 1) * head_count] for index in range(3))
        attention = self.backend.softmax(query * query.shape[-1] ** -0.5 @ key.swapaxes(2, 3) + attention_bias)
        merged_heads = (attention @ value).swapaxes(1, 2).reshape(values.shape)
        return self.apply_linear(f"{block}.out_proj", merged_heads), attention


def _normalize_rms(values: Tensor) -> Tensor:
    return values * ((values * values).mean(-1)[..., None] + 1e-6) ** -0.5
