"*":
  steps: 5M
  eval_every: 250k
