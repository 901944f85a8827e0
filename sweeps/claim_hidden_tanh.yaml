# @package _global_
# The 2015 source's claim 6: the last hidden layer should stay tanh.
#
#   warpsweep train -m sweep=claim_hidden_tanh
defaults:
  - override /experiment: cifar2015_short

hydra:
  sweeper:
    params:
      model.hidden_activation: tanh,relu
      seed: 0,1,2
