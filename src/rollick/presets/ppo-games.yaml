rollick/ConnectFour-v0, *connect_four*, rollick/TicTacToe-v0, *tictactoe*, rollick/LightCycles-v0:
  n_envs: 64
  n_steps: 16
  batch_size: 256
  n_epochs: 2
  gae_lambda: 0.9
  learning_rate: linear(3e-3, 0)
  net_arch: [128, 128]
  activation: relu
  share: trunk
  normalize_rewards: false
  self_play: {mirror: 0.7, swap_every: 50k, at_once: 1}
  eval_episodes: 100

# Self-play narrows to a few lines of play, and forgets the rest, unless the entropy bonus is large.
rollick/ConnectFour-v0, *connect_four*:
  steps: 20M
  n_envs: 256
  batch_size: 512
  ent_coef: linear(0.2, 0.05)
  self_play: {snapshot_every: 500k, eval_opponents: ["minimax:4"]}
  eval_every: 500k

rollick/TicTacToe-v0, *tictactoe*:
  steps: 1M
  ent_coef: linear(0.3, 0.1)
  self_play: {eval_opponents: [random, "minimax:9"]}
  eval_every: 100k

rollick/LightCycles-v0:
  steps: 5M
  ent_coef: 0.03
  encoder: flatten
  self_play: {snapshot_every: 200k}
  eval_every: 250k

"*simple_spread*, *simple_tag*":
  steps: 1M
  n_envs: 8
  n_steps: 50
  batch_size: 300
  n_epochs: 8
  gamma: 0.9
  gae_lambda: 0.8
  learning_rate: linear(2e-3, 0)
  ent_coef: 0.01

"*simple_spread*":
  central_critic: true
