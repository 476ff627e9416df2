"""The comparison of methods under one protocol, and the paper's other experiments."""
