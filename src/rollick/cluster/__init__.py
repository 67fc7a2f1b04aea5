"""Searches for settings, and work on a Ray cluster. Ray and Optuna are imported only by the files that use them."""
