"""Policies to and from checkpoints."""
