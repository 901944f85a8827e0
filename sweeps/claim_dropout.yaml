# @package _global_
# The 2015 source's claim 1: dropout 0.25 beats 0.5.
#
#   warpsweep train -m sweep=claim_dropout
defaults:
  - override /experiment: cifar2015_short

hydra:
  sweeper:
    params:
      model.dropout: 0.25,0.5
      seed: 0,1,2
