# Most of these start from the settings published with RL Baselines3 Zoo.

CartPole-v[01], rollick/CartPole-v1:
  steps: 500k
  n_envs: 8
  learning_rate: linear(7e-4, 0)

Acrobot-v1, rollick/Acrobot-v1:
  steps: 500k
  n_envs: 16

MountainCar-v0, rollick/MountainCar-v0:
  steps: 1M
  n_envs: 16

MountainCarContinuous-v0, rollick/MountainCarContinuous-v0:
  steps: 300k
  n_envs: 4
  n_steps: 100
  gamma: 0.999
  noise_correlation: 0.9

Pendulum-v1, rollick/Pendulum-v1:
  steps: 1M
  n_envs: 8
  n_steps: 8
  gamma: 0.9
  gae_lambda: 0.9
  learning_rate: linear(7e-4, 0)

LunarLander-v3, LunarLanderContinuous-v3:
  steps: 200k
  n_envs: 8
  gamma: 0.995
  ent_coef: 1e-5
  learning_rate: linear(8.3e-4, 0)
  normalize_observations: false
  normalize_rewards: false

LunarLander-v3:
  n_envs: 2
  n_steps: 16
  gamma: 0.999
  gae_lambda: 0.95
  ent_coef: 0.2
  optimizer: adam
  learning_rate: linear(3e-3, 0)
  activation: relu

Ant-v[45], BipedalWalker-v3, HalfCheetah-v[45], Hopper-v[45], Swimmer-v[45], Walker2d-v[45]:
  steps: 2M
  n_envs: 8
  n_steps: 8
  gae_lambda: 0.9
  learning_rate: linear(7e-4, 0)
  log_std_init: -1

ALE/*, *NoFrameskip-v4:
  steps: 10M
  n_envs: 16
  ent_coef: 0.01
  vf_coef: 0.25
  optimizer: rmsprop_tf
  clip_rewards: sign
  normalize_rewards: false
