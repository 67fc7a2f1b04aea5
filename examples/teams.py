"""Two teams of two light cycles learn by self-play, and then meet a random team.

Riders begin selfish and end up sharing their rewards. One who crashes is still paid for what its partner does.
Run: python examples/teams.py
"""

import rollick

GAME = {"env_kwargs": {"players": 4}, "teams": ["*_[02]", "*_[13]"]}


def main(steps: int = 1_000_000) -> float:
    with rollick.Trainer(
        "rollick/LightCycles-v0",
        rollick.PPO(net_arch=[64]),
        team_spirit=rollick.linear(0, 1),
        linger=True,
        self_play={"snapshot_every": steps // 4, "window": 3},
        **GAME,
    ) as trainer:
        trainer.train(steps)
    standings = rollick.arena("rollick/LightCycles-v0", {"trained": trainer.policy, "random": "random"}, **GAME)
    print(f"The trained team scores {standings.score('trained'):.0%} against a random one.")
    return standings.score("trained")


if __name__ == "__main__":
    main()
