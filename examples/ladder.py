"""Climb a ladder of ever deeper minimax players at Connect Four, and rate the checkpoint kept at each rung.

Run: python examples/ladder.py
"""

import rollick

GAME = "rollick/ConnectFour-v0"


def main(steps: int = 5_000_000) -> list[str]:
    ladder = {"rungs": ["random", "minimax:1", "minimax:2", "minimax:3", "minimax:4"], "score": 0.6}
    with rollick.Trainer(GAME, "ppo", ladder=ladder, out=True, eval_every=0) as trainer:
        trainer.train(steps)
    beaten = trainer.roster.matchmaker.ladder.beaten
    milestones = {
        f"after {rung}": trainer.path / "checkpoints" / str(step)
        for rung, step in zip(ladder["rungs"], beaten, strict=False)
    }
    standings = rollick.arena(GAME, {**milestones, "random": "random", "minimax:2": "minimax:2"}, opening=2)
    for name, player in standings.to_data()["players"].items():
        print(f"{name:<16} {player['elo']:5.0f}")
    return list(milestones)


if __name__ == "__main__":
    main()
