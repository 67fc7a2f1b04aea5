"""Comparing players on the same episodes."""
