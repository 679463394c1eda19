"""A stack of bidirectional gated recurrent units (Cho et al., 2014), with PyTorch's gate order."""

import numpy as np

from mirkdd.nn.backend import Tensor
from mirkdd.nn.network import Network

DIRECTIONS = ("forward", "backward")


class BidirectionalGru(Network):
    """The ReLU layer ``input``, the recurrent layers, and ``output``.

    Recurrent layer ``i`` has ``gru<i>.<direction>.input_proj`` and ``state_proj`` for each of the `DIRECTIONS`. Their
    columns are the reset gate, the update gate and the candidate state.
    """

    def __call__(self, values: Tensor) -> Tensor:
        """Return the logits, shape (batch, steps, classes), for `values` of shape (batch, steps, features)."""
        values = self.backend.relu(self.apply_linear("input", values))
        for layer in dict.fromkeys(name.partition(".")[0] for name in self.layer_names[1:-1]):
            values = self._run_layer(layer, values)
        return self.apply_linear("output", values)

    def _run_layer(self, layer: str, values: Tensor) -> Tensor:
        """Return the states of both directions, shape (batch, steps, 2 * width). The two advance as one batch."""
        backend, prefixes = self.backend, [f"{layer}.{direction}" for direction in DIRECTIONS]
        forward, backward = (self.apply_linear(f"{prefix}.input_proj", values).swapaxes(0, 1) for prefix in prefixes)
        projected_inputs = backend.stack([forward, backend.flip(backward)]).swapaxes(0, 1)
        state_weight = backend.stack([self.parameters[f"{prefix}.state_proj.weight"] for prefix in prefixes])
        state_bias = backend.stack([self.parameters[f"{prefix}.state_proj.bias"] for prefix in prefixes])[:, None]
        width = state_weight.shape[1]
        state, states = backend.from_numpy(np.zeros((2, len(values), width), np.float32)), []
        for from_input in projected_inputs:
            from_state = state @ state_weight + state_bias
            gates = 0.5 + 0.5 * backend.tanh(0.5 * (from_input[..., : 2 * width] + from_state[..., : 2 * width]))
            reset, update = gates[..., :width], gates[..., width:]
            candidate = backend.tanh(from_input[..., 2 * width :] + reset * from_state[..., 2 * width :])
            state = candidate + update * (state - candidate)
            states.append(state)
        history = backend.stack(states)  # (steps, directions, batch, width)
        return backend.concatenate([history[:, 0], backend.flip(history[:, 1])]).swapaxes(0, 1)
