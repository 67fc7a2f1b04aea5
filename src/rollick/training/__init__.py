"""Training: the trainer, the collector, evaluation, self-play and curricula."""
