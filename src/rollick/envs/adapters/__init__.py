"""Gymnasium, PettingZoo and vector environments as worlds with seats."""
