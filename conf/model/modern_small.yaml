# The net of experiment=mnist_fast.
defaults:
  - modern_cnn
  - _self_

name: modern_small
channels: [16, 48, 96]
patch: 6
