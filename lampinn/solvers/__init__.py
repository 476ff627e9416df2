"""Solving one task."""
