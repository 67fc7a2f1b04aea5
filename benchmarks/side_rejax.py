"""The side of rejax (JAX, with gymnax's compiled CartPole) in the speed benchmark."""

from collections.abc import Callable
from typing import Any

import jax
import rejax
from workloads import Workload, measure


def side(workload: Workload) -> Callable[[], int]:
    settings = {"n_steps": 2048, "batch_size": 64, "n_epochs": 10} | workload.settings
    rollout = workload.n_envs * settings["n_steps"]
    algorithm = rejax.PPO.create(
        env=workload.env.removeprefix("rollick/"),
        agent_kwargs={"activation": "tanh", "hidden_layer_sizes": (64, 64)},
        num_envs=workload.n_envs,
        num_steps=settings["n_steps"],
        num_minibatches=rollout // settings["batch_size"],
        num_epochs=settings["n_epochs"],
        learning_rate=3e-4,
        ent_coef=0.0,
        max_grad_norm=0.5,
    )

    @jax.jit
    def train(state: Any) -> Any:
        return jax.lax.fori_loop(0, workload.chunk // rollout, lambda _, each: algorithm.train_iteration(each), state)

    state = jax.block_until_ready(train(algorithm.init_state(jax.random.PRNGKey(0))))

    def advance() -> int:
        nonlocal state
        state = jax.block_until_ready(train(state))
        return workload.chunk

    return advance


if __name__ == "__main__":
    measure(side)
