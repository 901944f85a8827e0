# @package _global_
# A TPE search over rate, dropout, weight decay and activation, with successive halving.
#
#   warpsweep train -m sweep=search
defaults:
  - override /hydra/sweeper: tpe

hydra:
  sweeper:
    halving: true
    params:
      optimizer.lr: tag(log,interval(1e-4,0.3))
      optimizer.weight_decay: tag(log,interval(1e-5,0.1))
      model.dropout: interval(0,0.5)
      model.activation: tanh,relu,gelu
      seed: 0,1,2
