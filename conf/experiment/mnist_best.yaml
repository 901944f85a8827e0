# @package _global_
# A modern net on MNIST, within 15 minutes on two cores.
#
#   warpsweep train experiment=mnist_best
#
# On top of the affine distortion, a third of Simard et al.'s elastic strength did better on
# validation data than more of it.
defaults:
  - override /data: mnist
  - override /preprocess: standardize
  - override /augment: affine_elastic
  - override /model: modern_wide
  - override /optimizer: muon

augment:
  alpha: 12.0

train:
  epochs: 14
  batch_size: 256
  min_epoch_images: 5000  # so that a small folder gets enough steps
  label_smoothing: 0.1
  averaging: 0.02
