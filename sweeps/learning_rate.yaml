# @package _global_
# Which learning rate? The range covers both AdamW and SGD.
#
#   warpsweep train -m sweep=learning_rate
hydra:
  sweeper:
    params:
      optimizer.lr: 0.0003,0.001,0.003,0.01,0.03,0.1,0.3
      seed: 0,1,2
