# @package _global_
# The 2015 source's claim 3: ReLU is the best of these four. Each gets the same choice of rates.
#
#   warpsweep train -m sweep=claim_activation
defaults:
  - override /experiment: cifar2015_short

hydra:
  sweeper:
    params:
      model.activation: relu,tanh,sigmoid,softplus
      optimizer.lr: 0.0065,0.02,0.065
      seed: 0,1,2
