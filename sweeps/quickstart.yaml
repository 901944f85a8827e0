# @package _global_
# Does elastic distortion help, and with which settings? Needs no download.
#
#   warpsweep train -m sweep=quickstart
hydra:
  sweeper:
    params:
      augment: none,elastic
      model.dropout: 0.0,0.25
      optimizer.lr: 0.001,0.005
      model.activation: tanh,relu
      seed: 0,1,2
