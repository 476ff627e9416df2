"""Kernel templates, installed as `lampinn.csrc` so that they can be compiled at first use."""
