"""Send a run's metrics to a tracker of your own.

This one is an SQLite table. For Weights & Biases, MLflow or any other, put its calls in the same three methods. Run it
with `python examples/own_tracker.py`, or add it to any run:

    rollick train CartPole-v1 "callbacks=[{name: 'examples/own_tracker.py:Tracker', path: metrics.db}]"
"""

import sqlite3

import rollick


class Tracker(rollick.Callback):
    def __init__(self, path: str = "metrics.db") -> None:
        self.path = path

    def on_start(self, trainer: rollick.Trainer) -> None:
        # `trainer.config.to_data()` has every setting, for a tracker that keeps those too.
        self.run = str(trainer.path or f"seed {trainer.config.run.seed}")
        self.database = sqlite3.connect(self.path)
        with self.database:
            self.database.execute("create table if not exists metrics (run, steps, name, value)")

    def on_report(self, trainer: rollick.Trainer, report: rollick.Report) -> None:
        rows = [(self.run, report.steps, name, value) for name, value in report.metrics.items()]
        with self.database:
            # A resumed run reports again whatever came after its checkpoint.
            self.database.execute("delete from metrics where run = ? and steps >= ?", (self.run, report.steps))
            self.database.executemany("insert into metrics values (?, ?, ?, ?)", rows)

    def on_close(self, trainer: rollick.Trainer) -> None:
        self.database.close()


def main(steps: int = 20_000) -> None:
    with rollick.Trainer("CartPole-v1", callbacks=[Tracker()]) as trainer:
        trainer.train(steps)
    print("The metrics are in metrics.db.")


if __name__ == "__main__":
    main()
