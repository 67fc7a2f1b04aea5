"""Deep reinforcement learning written in plain PyTorch and replayed at native speed."""
