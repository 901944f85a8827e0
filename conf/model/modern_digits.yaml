# The net of experiment=mnist_best.
defaults:
  - modern_cnn
  - _self_

name: modern_digits
patch: 6
