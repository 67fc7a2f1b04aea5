env: battery.py:Battery
observation_names: [hour, price, mean of the last day, charge]
action_names: [sell, hold, buy]

cases: {day: 1-243}           # January to August
eval_sets:
  autumn: {cases: {day: 244-303}}
  winter: {cases: {day: 304-363}}
validation_set: autumn        # chooses the best checkpoint
test_set: winter              # is not played until training has ended

baseline: battery.py:timer
steps: 300k
eval_every: 25k
