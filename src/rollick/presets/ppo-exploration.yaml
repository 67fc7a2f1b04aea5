rollick/Maze-v0:
  steps: 1M
  n_envs: 128
  n_steps: 64
  batch_size: 512
  n_epochs: 3
  learning_rate: 1e-3
  ent_coef: 0.01
  normalize_observations: false

MiniGrid-*:
  steps: 500k
  wrappers: {name: "gymnasium.wrappers:FilterObservation", filter_keys: [image, mission]}
  n_envs: 16
  n_steps: 128
  batch_size: 256
  n_epochs: 4
  learning_rate: linear(1e-3, 0)
  ent_coef: 0.01
  motivation: {name: counts, scale: 0.003}
