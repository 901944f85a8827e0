# @package _global_
# The 2015 source's claim 2: ReLU needs a learning rate about ten times lower than tanh.
#
#   warpsweep train -m sweep=claim_relu_rate
defaults:
  - override /experiment: cifar2015_short

hydra:
  sweeper:
    params:
      model.activation: relu,tanh
      optimizer.lr: 0.0065,0.02,0.065
      seed: 0,1,2
