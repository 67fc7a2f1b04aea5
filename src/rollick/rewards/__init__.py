"""Rewards that are added for learning alone: intrinsic rewards and shaping."""
