# @package _global_
# How much dropout?
#
#   warpsweep train -m sweep=dropout
hydra:
  sweeper:
    params:
      model.dropout: 0.0,0.1,0.25,0.5
      seed: 0,1,2
