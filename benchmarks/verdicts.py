"""The faults that the verdict names on the applied tasks, all of which are healthy. It should name none."""

import argparse

import applied

import rollick


def main() -> None:
    tasks = {task.__name__: task for task in applied.Applied.__subclasses__()}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", default=",".join(tasks))
    parser.add_argument("--steps", default="4000")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    for name in arguments.tasks.split(","):
        with rollick.Trainer(tasks[name], steps=arguments.steps, seed=arguments.seed) as trainer:
            trainer.train()
            verdict = trainer.verdict()
        print(f"{name}: {verdict.against['random']} against random play; {verdict.faults or 'no fault'}", flush=True)


if __name__ == "__main__":
    main()
