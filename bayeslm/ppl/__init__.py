"""Route 2: the literal model in PyMC's own distributions. No other package imports PyMC or PyTensor."""
