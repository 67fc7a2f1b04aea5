"""The side of mctx (JAX, with pgx's compiled Connect Four) in the speed benchmark. A step is one simulation."""

import itertools
from collections.abc import Callable
from typing import Any

import jax
import mctx
import pgx
from jax import numpy as jnp
from workloads import Workload, measure


def side(workload: Workload) -> Callable[[], int]:
    game, games, simulations = pgx.make("connect_four"), workload.n_envs, workload.settings["simulations"]
    key, sizes = jax.random.PRNGKey(0), [84, *workload.settings["net_arch"], game.num_actions + 1]
    layers = [
        (jax.random.normal(key, shape) / shape[0] ** 0.5, jnp.zeros(shape[1])) for shape in itertools.pairwise(sizes)
    ]

    def judge(layers: Any, state: Any) -> dict[str, Any]:
        hidden = state.observation.reshape(games, -1).astype(jnp.float32)
        for weight, bias in layers[:-1]:
            hidden = jax.nn.relu(hidden @ weight + bias)
        judged = hidden @ layers[-1][0] + layers[-1][1]
        logits = jnp.where(state.legal_action_mask, judged[:, :-1], -1e9)
        return {"prior_logits": logits, "value": jnp.where(state.terminated, 0.0, judged[:, -1])}

    def expand(layers: Any, _: Any, moves: Any, before: Any) -> Any:
        state = jax.vmap(game.step)(before, moves)
        reward, discount = state.rewards[jnp.arange(games), before.current_player], state.terminated - 1.0
        return mctx.RecurrentFnOutput(reward=reward, discount=discount, **judge(layers, state)), state

    @jax.jit
    def search(layers: Any, key: Any, state: Any) -> Any:
        root = mctx.RootFnOutput(embedding=state, **judge(layers, state))
        return mctx.gumbel_muzero_policy(
            layers, key, root, expand, simulations, ~state.legal_action_mask
        ).action_weights

    state, seeds = jax.vmap(game.init)(jax.random.split(key, games)), itertools.count()

    def advance() -> int:
        jax.block_until_ready(search(layers, jax.random.PRNGKey(next(seeds)), state))
        return games * simulations

    advance()
    return advance


if __name__ == "__main__":
    measure(side)
