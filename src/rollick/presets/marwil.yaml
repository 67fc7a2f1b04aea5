"*":
  eval_every: 100k
