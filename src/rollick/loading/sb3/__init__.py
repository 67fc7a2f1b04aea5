"""Models that Stable-Baselines3 saved, as policies. It need not be installed, and nothing in a file is run."""
