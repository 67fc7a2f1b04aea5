CartPole-v1, rollick/CartPole-v1:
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
  normalize_rewards: false
