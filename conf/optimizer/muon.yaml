# Muon on the hidden layers' kernels, and Adam on the biases and the output layer.
defaults:
  - sgd
  - _self_

kind: muon
lr: 0.07
adam_lr: 0.04
momentum: 0.8
nesterov: true
weight_decay: 0.05
schedule: linear
