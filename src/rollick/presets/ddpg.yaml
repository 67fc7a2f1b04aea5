Pendulum-v1, rollick/Pendulum-v1, LunarLanderContinuous-v3, BipedalWalker-v3:
  gamma: 0.98
  buffer_size: 200k
  learning_starts: 10k

Pendulum-v1, rollick/Pendulum-v1:
  steps: 20k
  learning_starts: 1000
  net_arch: [64, 64]

LunarLanderContinuous-v3:
  steps: 300k

BipedalWalker-v3:
  steps: 1M

MountainCarContinuous-v0, rollick/MountainCarContinuous-v0:
  steps: 300k
  action_noise: ornstein_uhlenbeck
  noise_std: 0.5

HalfCheetah-v[45], Hopper-v[45], Walker2d-v[45], Ant-v[45]:
  steps: 1M
  learning_starts: 10k
