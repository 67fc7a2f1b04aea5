"""Gymnasium, PettingZoo, vector and Atari environments as worlds with seats."""
