"""What an expert would write by hand in place of lampinn's kernels."""
