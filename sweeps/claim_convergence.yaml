# @package _global_
# The 2015 source's claim 4: sigmoid and tanh nets fail to converge without pre-training.
#
#   warpsweep train -m sweep=claim_convergence
defaults:
  - override /experiment: cifar2015_short

hydra:
  sweeper:
    params:
      model.activation: tanh,sigmoid
      optimizer.lr: 0.0065,0.02,0.065
      seed: 0,1,2
