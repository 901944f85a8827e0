# @package _global_
# Which activation?
#
#   warpsweep train -m sweep=activation
hydra:
  sweeper:
    params:
      model.activation: tanh,relu,sigmoid,softplus,gelu,silu,elu,leaky_relu
      seed: 0,1,2
