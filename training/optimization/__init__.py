"""The training loop, and the datasets, initial weights and PyTorch backend that it works with."""
