"""Measuring policies, apart from training."""
