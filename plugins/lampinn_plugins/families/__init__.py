"""Benchmark families, each with an independent reference solver."""
