CartPole-v1, rollick/CartPole-v1:
  steps: 100k
  n_envs: 2
  n_steps: 512
  batch_size: 512
  n_critic_updates: 20
  target_kl: linear(0.01, 0)
  normalize_observations: false
  cg_damping: 1e-3
  gae_lambda: 0.98

Acrobot-v1, rollick/Acrobot-v1:
  steps: 100k
  n_envs: 2
  n_steps: 1024

MountainCar-v0, rollick/MountainCar-v0:
  steps: 100k
  n_envs: 2
  n_steps: 1024
  n_critic_updates: 20

Pendulum-v1, rollick/Pendulum-v1:
  steps: 200k
  n_envs: 2
  n_steps: 1024
  n_critic_updates: 15
  gamma: 0.9

LunarLander-v3:
  steps: 200k
  n_envs: 2
  n_steps: 512
  n_critic_updates: 15
  cg_damping: 0.01
  gae_lambda: 0.98

LunarLanderContinuous-v3:
  steps: 200k
  n_envs: 2
  n_steps: 1024
  n_critic_updates: 20

BipedalWalker-v3, HalfCheetah-v[45], Hopper-v[45], Walker2d-v[45], Ant-v[45]:
  steps: 1M
  n_envs: 2
  n_steps: 1024
  n_critic_updates: 20
  cg_max_steps: 25

HalfCheetah-v[45]:
  target_kl: 0.04

Hopper-v[45]:
  gamma: 0.995
  target_kl: linear(0.02, 0)
  n_critic_updates: 10
  cg_max_steps: 15
