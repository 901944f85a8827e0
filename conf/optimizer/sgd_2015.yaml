# The optimizer of experiment=cifar2015.
defaults:
  - sgd
  - _self_

lr: 0.0065
momentum: 0.9
nesterov: true
schedule: inverse_time
time_decay: 1.0e-6
