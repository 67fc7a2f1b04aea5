LunarLanderContinuous-v3:
  steps: 500k
  learning_rate: linear(7.3e-4, 0)
  learning_starts: 10k
  tau: 0.01
  net_arch: [400, 300]

BipedalWalker-v3:
  steps: 500k
  learning_rate: 7.3e-4
  learning_starts: 10k
  buffer_size: 300k
  gamma: 0.98
  tau: 0.02
  net_arch: [400, 300]

HalfCheetah-v[45], Hopper-v[45], Walker2d-v[45], Ant-v[45], Humanoid-v[45]:
  steps: 1M
  learning_starts: 10k

HalfCheetah-v[45]:
  learning_rate: 1e-3
  ent_coef: 0.2
  train_freq: 2
