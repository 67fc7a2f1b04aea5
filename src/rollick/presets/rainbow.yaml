CartPole-v1, rollick/CartPole-v1:
  steps: 50k
  learning_rate: linear(2e-3, 0)
  learning_starts: 1000
  buffer_size: 50k
  n_steps: 5
  target_update_interval: 250

ALE/*, *NoFrameskip-v4:
  steps: 10M
  n_envs: 4
  clip_rewards: sign
  learning_rate: 6.25e-5
  optimizer_eps: 1.5e-4
  learning_starts: 20k
  n_quantiles: 51
  target_update_interval: 8000
