rollick/ConnectFour-v0, classic/connect_four*, connect_four_v3:
  steps: 8M
  n_envs: 256
  n_steps: 16
  batch_size: 512
  n_epochs: 2
  gae_lambda: 0.8
  learning_rate: linear(2e-3, 0)
  # With a small entropy bonus, self-play narrows to a few lines of play and forgets the rest.
  ent_coef: linear(0.15, 0.05)
  net_arch: [256, 64]
  activation: relu
  share: trunk
  normalize_rewards: false
  self_play:
    mirror: 0.4
    # Unlike a snapshot, these never overlook a threat, so games last long enough to teach their endings.
    opponents: ["minimax:2", "minimax:3"]
    opponent_share: 0.5
    snapshot_every: 200k
    swap_every: 50k
    at_once: 1
    eval_opponents: ["minimax:4"]
  eval_every: 500k
  eval_episodes: 200

rollick/TicTacToe-v0, classic/tictactoe*, tictactoe_v3:
  steps: 500k
  n_envs: 64
  n_steps: 16
  batch_size: 256
  n_epochs: 4
  gae_lambda: 0.8
  learning_rate: linear(3e-3, 0)
  ent_coef: linear(0.3, 0.1)
  activation: relu
  share: trunk
  normalize_rewards: false
  self_play: {mirror: 0.7, snapshot_every: 50k, at_once: 1, eval_opponents: [random, "minimax:9"]}
  eval_every: 50k
  eval_episodes: 100

rollick/LightCycles-v0:
  steps: 5M
  n_envs: 64
  n_steps: 16
  batch_size: 256
  n_epochs: 2
  gae_lambda: 0.9
  learning_rate: linear(3e-3, 0)
  ent_coef: 0.03
  net_arch: [128, 128]
  activation: relu
  encoder: flatten
  share: trunk
  normalize_rewards: false
  self_play: {mirror: 0.7, snapshot_every: 200k, swap_every: 50k, at_once: 1}
  eval_every: 250k
  eval_episodes: 100

"*simple_spread*, *simple_tag*":
  n_envs: 8
  n_steps: 50
  batch_size: 300
  n_epochs: 8
  gamma: 0.9
  gae_lambda: 0.8
  learning_rate: linear(2e-3, 0)
  ent_coef: 0.01

"*simple_spread*":
  steps: 1M
  central_critic: true

"*simple_tag*":
  steps: 300k
