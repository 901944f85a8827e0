# The net of experiment=cifar_best.
defaults:
  - modern_cnn
  - _self_

name: modern_wide
channels: [32, 128, 192]
stride: 1
