# What a search varies when its config names no space. An algorithm takes the entry of its nearest base class.
PPO:
  learning_rate: {log_uniform: [1e-4, 3e-3]}
  n_steps: {choice: [128, 512, 1024, 2048]}
  batch_size: {choice: [64, 256]}
  n_epochs: {choice: [4, 10, 20]}
  gamma: {choice: [0.98, 0.99, 0.995, 0.999]}
  gae_lambda: {choice: [0.9, 0.95, 0.98]}
  ent_coef: {log_uniform: [1e-5, 3e-2]}
  clip_range: {uniform: [0.1, 0.4]}
A2C:
  learning_rate: {log_uniform: [1e-4, 5e-3]}
  n_steps: {choice: [5, 16, 64]}
  gamma: {choice: [0.98, 0.99, 0.995, 0.999]}
  gae_lambda: {choice: [0.9, 0.95, 1.0]}
  ent_coef: {log_uniform: [1e-5, 3e-2]}
TRPO:
  target_kl: {log_uniform: [2e-3, 5e-2]}
  learning_rate: {log_uniform: [1e-4, 3e-3]}
  n_steps: {choice: [256, 1024, 2048]}
  gamma: {choice: [0.98, 0.99, 0.995, 0.999]}
  gae_lambda: {choice: [0.9, 0.95, 0.98]}
DQN:
  learning_rate: {log_uniform: [5e-5, 3e-3]}
  batch_size: {choice: [32, 64, 128]}
  gamma: {choice: [0.98, 0.99, 0.995]}
  n_steps: {choice: [1, 3, 5]}
  target_update_interval: {choice: [100, 250, 1000, 4000]}
  exploration_fraction: {uniform: [0.05, 0.5]}
  exploration_final_eps: {log_uniform: [0.01, 0.1]}
SAC:
  learning_rate: {log_uniform: [1e-4, 3e-3]}
  batch_size: {choice: [64, 128, 256]}
  gamma: {choice: [0.95, 0.98, 0.99, 0.995]}
  n_steps: {choice: [1, 3]}
  tau: {log_uniform: [2e-3, 5e-2]}
TD3: &deterministic
  learning_rate: {log_uniform: [1e-4, 3e-3]}
  batch_size: {choice: [64, 128, 256]}
  gamma: {choice: [0.95, 0.98, 0.99, 0.995]}
  n_steps: {choice: [1, 3]}
  tau: {log_uniform: [2e-3, 5e-2]}
  noise_std: {uniform: [0.05, 0.5]}
DDPG: *deterministic
MMD:
  learning_rate: {log_uniform: [1e-4, 3e-3]}
  magnet_coef: {log_uniform: [0.03, 1]}
  gae_lambda: {uniform: [0.8, 1.0]}
KLENT:
  learning_rate: {log_uniform: [3e-4, 5e-3]}
  entropy_weight: {log_uniform: [0.02, 0.2]}
  kl_weight: {log_uniform: [0.03, 0.3]}
  gae_lambda: {uniform: [0.5, 1.0]}
AlphaZero:
  learning_rate: {log_uniform: [3e-4, 5e-3]}
  simulations: {choice: [16, 32, 64]}
  gae_lambda: {uniform: [0.5, 1.0]}
BC:
  learning_rate: {log_uniform: [1e-4, 3e-3]}
  batch_size: {choice: [64, 256, 1024]}
  net_arch: {choice: [[64, 64], [256, 256]]}
IQL:
  learning_rate: {log_uniform: [1e-4, 3e-3]}
  expectile: {uniform: [0.6, 0.95]}
  beta: {log_uniform: [0.3, 10]}
  normalize_observations: {choice: [true, false]}

MARWIL:
  learning_rate: {log_uniform: [1e-4, 3e-3]}
  batch_size: {choice: [64, 256, 1024]}
  beta: {log_uniform: [0.1, 10]}
  gamma: {choice: [0.95, 0.99, 0.999]}
