"""Seeing the rewards that a learner is given."""

import numpy as np

import rollick

#: Quick to set up, for tests of what is paid rather than of what is learned.
TINY = {"n_steps": 6, "batch_size": 6, "n_epochs": 1, "net_arch": [], "engine": "eager"}


def rows_learned_from(trainer, *names, policy=None):
    """A function that gives these columns of all the rows that the learner has been handed since this call."""
    learner = trainer.roster.players[policy or trainer.session.reporter.lead].learner
    update, batches = learner.update, []

    def spy():
        rows = learner.lanes.take(learner.lanes.fresh)
        batches.append([rows[name] for name in names])
        update()

    learner.update = spy
    return lambda: [np.concatenate(column) for column in zip(*batches, strict=True)]


def paid(env, steps, **settings):
    """The rewards of a short run's rows as PPO sees them, and its last report's metrics."""
    with rollick.Trainer(env, **TINY | settings) as trainer:
        seen = rows_learned_from(trainer, "reward")
        report = trainer.train(steps)
    return seen()[0], report.metrics
