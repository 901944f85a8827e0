# @package _global_
# Would the 2015 script's l2=0.001 have mattered, had the Keras of the day applied it?
#
#   warpsweep train -m sweep=weight_decay_2015
defaults:
  - override /experiment: cifar2015_short

hydra:
  sweeper:
    params:
      optimizer.weight_decay: 0.0,0.001
      seed: 0,1,2
