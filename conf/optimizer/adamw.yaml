defaults:
  - sgd
  - _self_

kind: adamw
lr: 0.003
momentum: 0.9  # Adam's first beta
weight_decay: 0.01
b2: 0.999
eps: 1.0e-8
