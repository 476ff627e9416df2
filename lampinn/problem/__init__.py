"""What to solve: symbols, families, geometry, scaling, sampling and designs."""
