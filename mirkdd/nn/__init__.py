"""Small neural networks: three architectures with named parameters, one weight format and one forward pass each.

The forward pass runs on a `Backend`, which is NumPy here and PyTorch in training.
"""

lazy from mirkdd.nn.backend import Backend, Tensor, sigmoid, softmax
lazy from mirkdd.nn.convolution import SparseConvNet
lazy from mirkdd.nn.features import Features, Layout
lazy from mirkdd.nn.gru import BidirectionalGru
lazy from mirkdd.nn.network import Network
lazy from mirkdd.nn.transformer import Transformer, TransformerOutput
lazy from mirkdd.nn.weight_files import NETWORK_DIRECTORY, load_network, read_network, write_network

__all__ = [
    "NETWORK_DIRECTORY",
    "Backend",
    "BidirectionalGru",
    "Features",
    "Layout",
    "Network",
    "SparseConvNet",
    "Tensor",
    "Transformer",
    "TransformerOutput",
    "load_network",
    "read_network",
    "sigmoid",
    "softmax",
    "write_network",
]
