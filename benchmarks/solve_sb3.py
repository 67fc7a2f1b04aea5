"""Trains Stable-Baselines3's PPO with RL Baselines3 Zoo's settings, until an evaluation reaches a target."""

import sys
from typing import Any

import torch
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import EvalCallback, StopTrainingOnRewardThreshold
from stable_baselines3.common.env_util import make_vec_env

_CARTPOLE = {"n_steps": 32, "batch_size": 256, "n_epochs": 20, "gamma": 0.98, "gae_lambda": 0.8}
_FALLING = {"learning_rate": lambda left: 1e-3 * left, "clip_range": lambda left: 0.2 * left}
_PENDULUM = {"n_steps": 1024, "gamma": 0.9, "learning_rate": 1e-3, "use_sde": True, "sde_sample_freq": 4}
_LANDER = {"n_steps": 1024, "n_epochs": 4, "gamma": 0.999, "gae_lambda": 0.98, "ent_coef": 0.01}
#: Environments, budget and settings.
ZOO: dict[str, tuple[int, int, dict[str, Any]]] = {
    "CartPole-v1": (8, 100_000, _CARTPOLE | _FALLING),
    "Pendulum-v1": (4, 300_000, _PENDULUM),
    "LunarLander-v3": (16, 1_000_000, _LANDER),
}

if __name__ == "__main__":
    env, target, every, seed = sys.argv[1], float(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4].removeprefix("seed="))
    n_envs, steps, settings = ZOO[env]
    torch.set_num_threads(1)
    stop = StopTrainingOnRewardThreshold(target)
    evaluation = EvalCallback(make_vec_env(env, seed=seed + 1000), stop, n_eval_episodes=10, eval_freq=every // n_envs)
    PPO("MlpPolicy", make_vec_env(env, n_envs, seed), seed=seed, device="cpu", **settings).learn(steps, evaluation)
    print(f"Mean return {evaluation.last_mean_reward}")
