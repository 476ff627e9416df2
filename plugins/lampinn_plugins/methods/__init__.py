"""Meta-learning methods for `lampinn compare`."""
