# @package _global_
# A modern net on MNIST, within 15 minutes on two cores.
#
#   warpsweep train experiment=mnist_best
defaults:
  - override /data: mnist
  - override /preprocess: standardize
  - override /augment: affine_elastic
  - override /model: modern_cnn
  - override /optimizer: muon

augment:
  alpha: 20.0

train:
  epochs: 14
  batch_size: 256
  label_smoothing: 0.1
