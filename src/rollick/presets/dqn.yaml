CartPole-v1, rollick/CartPole-v1:
  steps: 50k
  learning_rate: linear(2e-3, 0)
  learning_starts: 1000
  buffer_size: 50k
  batch_size: 64
  n_steps: 5
  double_q: true
  loss: mse
  target_update_interval: 250
  exploration_fraction: 0.2

Acrobot-v1, rollick/Acrobot-v1, LunarLander-v3:
  steps: 100k
  net_arch: [128, 128]
  learning_rate: linear(2e-3, 0)
  learning_starts: 1000
  buffer_size: 50k
  batch_size: 64
  train_freq: 2
  double_q: true
  dueling: true
  loss: mse
  target_update_interval: 250

Acrobot-v1, rollick/Acrobot-v1:
  gamma: 0.98
  n_steps: 3
  exploration_fraction: 0.05

LunarLander-v3:
  gamma: 0.995
  n_steps: 5
  exploration_final_eps: 0.02

# Outcomes are random here, and only the squared error has their mean as its minimum.
Blackjack-v1, FrozenLake-v1, FrozenLake8x8-v1:
  steps: 100k
  n_envs: 8
  learning_rate: linear(2e-3, 0)
  buffer_size: 100k
  batch_size: 128
  train_freq: 8
  loss: mse
  target_update_interval: 250
  exploration_fraction: 0.5

Blackjack-v1:
  gamma: 1
  exploration_final_eps: 0.5

FrozenLake-v1, FrozenLake8x8-v1:
  net_arch: []
  learning_rate: linear(1e-2, 0)
  double_q: true

FrozenLake8x8-v1:
  steps: 400k
  buffer_size: 400k

Taxi-v[34]:
  steps: 100k
  n_envs: 8
  net_arch: []
  learning_rate: linear(0.2, 0)
  gamma: 0.95
  buffer_size: 100k
  target_update_interval: 250
  exploration_fraction: 0.3

MinAtar/*:
  steps: 1M
  n_envs: 16
  encoder: {name: cnn, channels: [16], padding: 0}
  learning_rate: linear(1e-3, 0)
  learning_starts: 5000
  buffer_size: 100k
  batch_size: 64
  train_freq: 16
  n_steps: 3
  double_q: true
  target_update_interval: 2000
  exploration_final_eps: 0.02

ALE/*, *NoFrameskip-v4:
  steps: 10M
  n_envs: 4
  clip_rewards: sign
  learning_rate: 1e-4
  learning_starts: 100k
  buffer_size: 100k
  exploration_final_eps: 0.01
