# @package _global_
# Dropout, learning rate and activation together, since the best rate depends on the others.
#
#   warpsweep train -m sweep=full
hydra:
  sweeper:
    params:
      model.dropout: 0.0,0.25,0.5
      optimizer.lr: 0.001,0.003,0.01,0.03
      model.activation: tanh,relu,sigmoid,softplus
      seed: 0,1,2
