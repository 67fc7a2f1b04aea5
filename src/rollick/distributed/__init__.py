"""Rollout workers on a Ray cluster. Ray is imported only by the files that use it."""
