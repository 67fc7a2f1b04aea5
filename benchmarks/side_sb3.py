"""Stable-Baselines3's side of the speed benchmark."""

import copy
from collections import deque
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecFrameStack
from torch import nn
from workloads import Workload, measure


class AgainstPool(gymnasium.Env):
    """PettingZoo's Connect Four, with the other seat played by a policy drawn from a pool for each game."""

    observation_space = gymnasium.spaces.Box(0, 1, (84,))
    action_space = gymnasium.spaces.Discrete(7)
    moves = 0

    def __init__(self, pool: deque[Any]) -> None:
        from pettingzoo.classic.connect_four.connect_four import raw_env

        self.game, self.pool = raw_env(), pool

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.game.reset()
        self.seat = self.game.possible_agents[self.np_random.integers(2)]
        self.opponent = self.pool[self.np_random.integers(len(self.pool))]
        self._let_opponent_move()
        return self._board(self.seat), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        self._move(action)
        self._let_opponent_move()
        return self._board(self.seat), self.game.rewards[self.seat], self.game.terminations[self.seat], False, {}

    def action_masks(self) -> np.ndarray:
        return self.game.observe(self.game.agent_selection)["action_mask"]

    def _let_opponent_move(self) -> None:
        if self.game.agent_selection != self.seat and not self.game.terminations[self.seat]:
            self._move(
                self.opponent.predict(self._board(self.game.agent_selection), action_masks=self.action_masks())[0]
            )

    def _move(self, action: int) -> None:
        AgainstPool.moves += 1
        self.game.step(int(action))

    def _board(self, seat: str) -> np.ndarray:
        return self.game.observe(seat)["observation"].astype(np.float32).ravel()


class SmallCnn(BaseFeaturesExtractor):
    """MinAtar's network. Its pictures have their channels last."""

    def __init__(self, space: gymnasium.spaces.Box) -> None:
        super().__init__(space, 128)
        height, width, depth = space.shape
        dense = nn.Linear(16 * (height - 2) * (width - 2), 128)
        self.layers = nn.Sequential(nn.Conv2d(depth, 16, 3), nn.ReLU(), nn.Flatten(), dense, nn.ReLU())

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        return self.layers(pictures.permute(0, 3, 1, 2))


def make_model(workload: Workload) -> Any:
    torch.set_num_threads(1)
    settings = dict(workload.settings)
    network = {"net_arch": settings.pop("net_arch")} if "net_arch" in settings else {}
    if "ConnectFour" in workload.env:
        from sb3_contrib import MaskablePPO

        pool: deque[Any] = deque(maxlen=5)
        env = make_vec_env(lambda: AgainstPool(pool), workload.n_envs)
        model = MaskablePPO("MlpPolicy", env, policy_kwargs=network, device="cpu", **settings)
        pool.extend(copy.deepcopy(model.policy) for _ in range(5))
        return model
    if workload.env.startswith("ALE/"):
        import ale_py

        gymnasium.register_envs(ale_py)
        env = VecFrameStack(make_atari_env(workload.env, workload.n_envs, env_kwargs={"frameskip": 1}), 4)
        return sb3.PPO("CnnPolicy", env, device="cpu", **settings)
    if workload.env.startswith("MinAtar/"):
        from minatar.gym import register_envs

        register_envs()
        network = {"features_extractor_class": SmallCnn, "net_arch": []}
    env = make_vec_env(workload.env, workload.n_envs)
    if settings.pop("memory", None):
        from sb3_contrib import RecurrentPPO

        network["lstm_hidden_size"] = settings.pop("memory_size")
        return RecurrentPPO("MlpLstmPolicy", env, policy_kwargs=network, device="cpu", **settings)
    if workload.algo == "dqn":
        settings["exploration_fraction"] = 1e-6
    return getattr(sb3, workload.algo.upper())("MlpPolicy", env, policy_kwargs=network, device="cpu", **settings)


def side(workload: Workload) -> Callable[[], int]:
    model = make_model(workload)

    def advance() -> int:
        before = AgainstPool.moves or model.num_timesteps
        model.learn(workload.chunk, reset_num_timesteps=False)
        return (AgainstPool.moves or model.num_timesteps) - before

    return advance


if __name__ == "__main__":
    measure(side)
