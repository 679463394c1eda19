"""A multilayer perceptron with residual convolutions over sparse rows."""

from collections.abc import Mapping

import numpy as np

from mirkdd.nn.backend import Tensor
from mirkdd.nn.features import Features
from mirkdd.nn.network import Network

_BLOCK_ROWS = 1024  # few enough that a layer's inputs and outputs stay in the CPU cache
_NO_POSITIONS = np.empty(0, int)

type _TapRows = Mapping[tuple[int, ...], np.ndarray]
"""For each set of taps, the row index that each tap of each row reads, shape (rows, taps)."""


class SparseConvNet(Network):
    """ReLU layers followed by the linear layer ``output``.

    A layer that is listed in `taps` is a residual convolution. Each row has an integer position, and a position without
    a row counts as zeros. Its optional ``<layer>.bottleneck`` projects to a few channels, to keep many taps cheap.
    """

    def compute_logits(self, features: Features, positions: np.ndarray = _NO_POSITIONS) -> Tensor:
        """Check the layout of `features` and run the forward pass; see `__call__`."""
        self.check_layout(features.layout)
        return self(self.backend.from_numpy(features.values), positions)

    def __call__(self, values: Tensor, positions: np.ndarray = _NO_POSITIONS) -> Tensor:
        """Run the forward pass.

        Parameters
        ----------
        values
            Features, shape (rows, features).
        positions
            A distinct non-negative integer for each row, shape (rows,). Only convolutions need it.

        Returns
        -------
        Logits, shape (rows, classes).
        """
        radius = max((abs(tap) for taps in self.taps.values() for tap in taps), default=0)
        # Empty positions map to a row of zeros. A negative position wraps around into the padding.
        row_by_position = np.full(positions.max(initial=0) + 1 + radius, len(values))
        row_by_position[positions] = np.arange(len(positions))
        tap_rows = {taps: row_by_position[positions[:, None] + taps] for taps in set(self.taps.values())}
        is_large = isinstance(values, np.ndarray) and len(values) > _BLOCK_ROWS
        run_hidden_layers = self._run_hidden_blockwise if is_large else self._run_hidden
        return self.apply_linear("output", run_hidden_layers(values, tap_rows))

    def _apply_bottleneck(self, layer: str, values: Tensor) -> Tensor:
        bottleneck = self.parameters.get(f"{layer}.bottleneck")
        return values if bottleneck is None else values @ bottleneck

    def _run_hidden(self, values: Tensor, tap_rows: _TapRows) -> Tensor:
        """Return the output of the last hidden layer, shape (rows, width)."""
        for layer in self.layer_names[:-1]:
            if taps := self.taps.get(layer):
                windows = self.backend.gather_rows(self._apply_bottleneck(layer, values), tap_rows[taps])
                inputs = windows.reshape(-1, len(self.parameters[f"{layer}.weight"]))
                values = values + self.backend.relu(self.apply_linear(layer, inputs))
            else:
                values = self.backend.relu(self.apply_linear(layer, values))
        return values

    def _run_hidden_blockwise(self, values: np.ndarray, tap_rows: _TapRows) -> np.ndarray:
        """Compute `_run_hidden` in place, with no large temporary array. It takes a third less time."""
        row_count = len(values)
        if self.layer_names[0] in self.taps:
            values = np.pad(values, ((0, 1), (0, 0)))
        for layer in self.layer_names[:-1]:
            weight, taps = self.parameters[f"{layer}.weight"], self.taps.get(layer)
            projected = self._apply_bottleneck(layer, values)
            outputs = np.empty((row_count + 1, weight.shape[1]), np.result_type(values, weight))
            outputs[row_count] = 0
            # NumPy adds whole blocks three times as fast as it broadcasts.
            bias = np.tile(self.parameters[f"{layer}.bias"], (_BLOCK_ROWS, 1))
            negated_bias = -bias
            for start in range(0, row_count, _BLOCK_ROWS):
                block = slice(start, min(start + _BLOCK_ROWS, row_count))
                inputs = projected.take(tap_rows[taps][block], axis=0) if taps else projected[block]
                result = np.matmul(inputs.reshape(-1, len(weight)), weight, out=outputs[block])
                np.maximum(result, negated_bias[: len(result)], out=result)  # relu(x + b) = max(x, -b) + b
                result += bias[: len(result)]
                if taps:
                    result += values[block]
            values = outputs
        return values[:row_count]
