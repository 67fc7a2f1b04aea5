"""What a run writes to its checkpoints, and what is made from them again."""
