"""Hyperparameter search, and runs over several seeds. Ray and Optuna are imported only by the files that use them."""
