"""The side of rl-tools (C++) in the speed benchmark. It needs a C++ compiler and OpenBLAS as the system's BLAS."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import rltools
from workloads import Workload, measure


def side(workload: Workload) -> Callable[[], int]:
    def python_env() -> gymnasium.Env:
        env = gymnasium.wrappers.RescaleAction(gymnasium.make(workload.env), np.float32(-1), np.float32(1))
        env.reset(seed=0)
        return env

    compiled = {"path": str(Path(__file__).parent / "peers" / "pendulum"), "action_dim": 1, "observation_dim": 3}
    env = compiled if workload.env.startswith("rollick/") else python_env
    # Without force_blas it would fall back, unnoticed, to products that are ten times slower.
    common: dict[str, Any] = {
        "interface_name": sys.argv[1].replace("-", "_") + "_avx2" * ("RL_TOOLS_COMPILER" in os.environ),
        "enable_evaluation": False,
        "force_blas": True,
    }
    if workload.algo == "sac":
        sizes = dict.fromkeys(("ACTOR_HIDDEN_DIM", "CRITIC_HIDDEN_DIM", "ACTOR_BATCH_SIZE", "CRITIC_BATCH_SIZE"), 256)
        module, per_call = rltools.SAC(env, STEP_LIMIT=10**6, N_WARMUP_STEPS=256, **sizes, **common), 1
    else:
        settings = {"n_steps": 2048, "batch_size": 64, "n_epochs": 10, "activation": "tanh"} | workload.settings
        per_call = workload.n_envs * settings["n_steps"]
        module = rltools.PPO(
            env,
            STEP_LIMIT=10**6,
            EPISODE_STEP_LIMIT=200 if env is compiled else 1000,
            N_ENVIRONMENTS=workload.n_envs,
            ON_POLICY_RUNNER_STEPS_PER_ENV=settings["n_steps"],
            BATCH_SIZE=settings["batch_size"],
            N_EPOCHS=settings["n_epochs"],
            ACTOR_ACTIVATION_FUNCTION=settings["activation"].upper(),
            CRITIC_ACTIVATION_FUNCTION=settings["activation"].upper(),
            ACTION_ENTROPY_COEFFICIENT=0.0,
            OPTIMIZER_ALPHA=3e-4,
            **common,
        )
    state = module.State(0)

    def advance() -> int:
        for _ in range(workload.chunk // per_call):
            state.step()
        return workload.chunk

    advance()  # its warm-up ends in the first chunk
    return advance


if __name__ == "__main__":
    measure(side)
