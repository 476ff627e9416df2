"""The physics loss as fused kernels, generated from a family's terms."""
