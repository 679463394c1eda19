"""The training of melody search: the lead network, and the weights of the path score."""
