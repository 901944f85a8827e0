# @package _global_
# A small modern net on MNIST, in under a minute on two cores.
#
#   warpsweep train experiment=mnist_fast
#   warpsweep train experiment=mnist_fast data=fashion_mnist
#
# So short a run gains nothing from elastic distortion, so it has a mild affine one alone.
defaults:
  - override /data: mnist
  - override /preprocess: standardize
  - override /augment: affine
  - override /model: modern_small
  - override /optimizer: muon

augment:
  rotate: 10.0
  skew: 0.1
  scale: 0.1

train:
  epochs: 4
  batch_size: 256
  microbatch: 64
  min_epoch_images: 5000  # so that a small folder gets enough steps
  label_smoothing: 0.1
