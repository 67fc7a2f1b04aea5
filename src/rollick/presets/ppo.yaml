# Most of these start from the settings published with RL Baselines3 Zoo.

CartPole-v[01], rollick/CartPole-v1:
  steps: 100k
  n_envs: 8
  n_steps: 32
  batch_size: 256
  n_epochs: 20
  gamma: 0.98
  gae_lambda: 0.8
  learning_rate: linear(1e-3, 0)
  clip_range: linear(0.2, 0)
  normalize_observations: false

Acrobot-v1, rollick/Acrobot-v1:
  steps: 1M
  n_envs: 16
  n_steps: 256
  n_epochs: 4
  gae_lambda: 0.94
  learning_rate: linear(5e-4, 0)

MountainCar-v0, rollick/MountainCar-v0:
  steps: 1M
  n_envs: 16
  n_steps: 16
  n_epochs: 4
  gae_lambda: 0.98
  learning_rate: linear(6e-4, 0)

MountainCarContinuous-v0, rollick/MountainCarContinuous-v0:
  steps: 200k
  n_envs: 4
  n_steps: 512
  gamma: 0.999
  noise_correlation: 0.9

Pendulum-v1, rollick/Pendulum-v1:
  steps: 300k
  n_envs: 4
  n_steps: 512
  batch_size: 128
  gamma: 0.95
  learning_rate: linear(1e-3, 0)
  activation: relu
  normalize_observations: false  # a balanced pendulum hardly moves, and a running deviation shrinks with it

LunarLander-v3, LunarLanderContinuous-v3:
  steps: 1M
  n_envs: 16
  n_steps: 1024
  n_epochs: 4
  gamma: 0.999
  gae_lambda: 0.98
  ent_coef: 0.01

BipedalWalker-v3:
  steps: 5M
  n_envs: 32
  gamma: 0.999
  clip_range: 0.18

? Ant-v[45], HalfCheetah-v[45], Hopper-v[45], Humanoid-v[45], HumanoidStandup-v[45], InvertedDoublePendulum-v[45],
  InvertedPendulum-v[45], Pusher-v[45], Reacher-v[45], Swimmer-v[45], Walker2d-v[45]
: steps: 1M
  learning_rate: linear(3e-4, 0)
  log_std_init: -1

HalfCheetah-v[45]:
  n_steps: 2048
  batch_size: 128
  gamma: 0.98
  gae_lambda: 0.92
  net_arch: [128, 128]
  activation: relu
  log_std_init: -1.5

Walker2d-v[45]:
  n_envs: 4
  n_steps: 1024
  batch_size: 256
  gae_lambda: 0.92
  learning_rate: linear(5e-4, 0)
  net_arch: [128, 128]
  activation: relu

Swimmer-v[45]:
  gamma: 0.9999

ALE/*, *NoFrameskip-v4:
  steps: 10M
  n_envs: 8
  n_steps: 128
  batch_size: 256
  n_epochs: 4
  learning_rate: linear(2.5e-4, 0)
  clip_range: linear(0.1, 0)
  ent_coef: 0.01
  clip_rewards: sign
  normalize_rewards: false

CarRacing-v3:
  steps: 2M
  n_envs: 8
  n_steps: 512
  batch_size: 128
  n_epochs: 4
  learning_rate: linear(2e-4, 0)
  frame_skip: 2
  resize: 64
  grayscale: true
  frame_stack: 2
  distribution: beta

Vizdoom*:
  steps: 500k
  n_envs: 8
  n_steps: 128
  batch_size: 256
  n_epochs: 4
  learning_rate: linear(2.5e-4, 0)
  ent_coef: 0.01
  frame_skip: 4
  resize: [60, 80]
  grayscale: true

MinAtar/*:
  steps: 5M
  n_envs: 32
  n_steps: 128
  batch_size: 512
  n_epochs: 3
  learning_rate: linear(1e-3, 0)
  ent_coef: 0.01

popgym-*:
  steps: 500k
  n_envs: 16
  n_steps: 64
  batch_size: 256
  n_epochs: 4
  gamma: 0.9
  gae_lambda: 0.8
  learning_rate: linear(2e-3, 0)
  memory: gru
  memory_size: 64
  net_arch: [64]

Taxi-v[34]:
  steps: 500k
  n_envs: 16
  n_steps: 128
  n_epochs: 4
  batch_size: 128
  learning_rate: linear(1e-3, 0)
  ent_coef: 0.01

Blackjack-v1:
  steps: 200k
  n_envs: 8
  n_steps: 256
  n_epochs: 4
  batch_size: 256
  gamma: 1
  learning_rate: linear(1e-3, 0)
  ent_coef: 0.01
