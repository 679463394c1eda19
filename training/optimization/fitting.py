"""The one training loop of all networks. Their forward passes are the engine's own, run on PyTorch tensors."""

import logging
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mirkdd.nn import Network
from training.optimization.torch_backend import convert_to_numpy, convert_to_torch

log = logging.getLogger(__name__)
_CHECKPOINT_COUNT = 20
_WARMUP_STEPS = 50
_ADAM_RATE_FACTOR = 0.2  # relative to Muon's learning rate


class Muon(torch.optim.Optimizer):
    """Momentum whose steps are orthogonalised. PyTorch's own does that in bfloat16, which most CPUs only emulate."""

    def __init__(self, matrices: Iterable[torch.Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for matrix in group["params"]:
                momentum = self.state[matrix].setdefault("momentum", torch.zeros_like(matrix)).lerp_(matrix.grad, 0.08)
                step, tall = momentum.lerp(matrix.grad, 0.08), matrix.shape[0] > matrix.shape[1]
                step = (step.T if tall else step) / (step.norm() + 1e-12)
                for _ in range(5):  # Newton-Schulz steps, which bring the singular values near 1
                    gram = step @ step.T
                    step = torch.addmm(
                        step, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), step, beta=3.4445
                    )
                matrix.mul_(1 - group["lr"] * group["weight_decay"]).sub_(step.T if tall else step, alpha=group["lr"])


@dataclass(frozen=True)
class Schedule:
    """The length and the hyperparameters of a training run."""

    steps: int
    learning_rate: float = 0.012
    """The peak value, between a linear warm-up and a linear decay."""
    weight_decay: float = 0.03


def fit_networks[N: Network](
    networks: Sequence[N],
    compute_loss: Callable[[Sequence[N], np.random.Generator], torch.Tensor],
    schedule: Schedule,
    *,
    checkpoint_path: Path,
    seed: int,
    validate: Callable[[Sequence[N]], str],
) -> list[N]:
    """Train `networks` jointly, with Muon for the hidden weight matrices and Adam for the other parameters.

    Parameters
    ----------
    networks
        The initial networks, with NumPy parameters. They are not modified.
    compute_loss
        Returns the scalar loss of one batch, which it samples with the generator that it receives.
    checkpoint_path
        Written periodically. If it exists, the run resumes from it and ends with the same weights as an unbroken run.
    validate
        Returns the validation figures to log at each checkpoint. It receives NumPy networks.

    Returns
    -------
    The trained networks, with NumPy parameters.
    """
    networks = [convert_to_torch(network) for network in networks]
    tensors = [tensor for network in networks for tensor in network.parameters.values()]
    hidden = [network.parameters[f"{layer}.weight"] for network in networks for layer in network.layer_names[:-1]]
    others = [tensor for tensor in tensors if not any(tensor is matrix for matrix in hidden)]
    optimizers = [Muon(hidden, 0, schedule.weight_decay), torch.optim.Adam(others, 0, (0.92, 0.99))]
    completed_steps = 0
    if checkpoint_path.exists():
        completed_steps, saved_tensors, states = torch.load(checkpoint_path)
        for tensor, saved in zip(tensors, saved_tensors, strict=True):
            tensor.data = saved.data
        for optimizer, state in zip(optimizers, states, strict=True):
            optimizer.load_state_dict(state)
    losses, start_s = [], time.process_time()
    for step in range(completed_steps + 1, schedule.steps + 1):
        loss = compute_loss(networks, np.random.default_rng([seed, step]))
        loss.backward()
        losses.append(loss.item())
        learning_rate = schedule.learning_rate * min(step / _WARMUP_STEPS, 1, 1.4 * (1 - (step - 1) / schedule.steps))
        for optimizer, factor in zip(optimizers, (1, _ADAM_RATE_FACTOR), strict=True):
            optimizer.param_groups[0]["lr"] = learning_rate * factor
            optimizer.step()
            optimizer.zero_grad()
        if step % -(-schedule.steps // _CHECKPOINT_COUNT) == 0:
            staging_path = checkpoint_path.with_suffix(".part")
            torch.save((step, tensors, [optimizer.state_dict() for optimizer in optimizers]), staging_path)
            staging_path.replace(checkpoint_path)
            figures = validate([convert_to_numpy(network) for network in networks])
            log.info("step %d, %.0f s: loss %.4f; %s", step, time.process_time() - start_s, np.mean(losses), figures)
            losses.clear()
    return [convert_to_numpy(network) for network in networks]
