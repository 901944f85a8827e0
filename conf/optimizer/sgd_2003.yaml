# The optimizer of experiment=simard2003.
defaults:
  - sgd
  - _self_

lr: 0.25
momentum: 0.0
schedule: step
step_epochs: 50
step_factor: 0.3
