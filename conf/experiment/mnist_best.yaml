# @package _global_
# A modern net on MNIST, within 15 minutes on two cores.
#
#   warpsweep train experiment=mnist_best
#
# On top of the affine distortion, a quarter of Simard et al.'s elastic strength is enough: more
# did no better on validation data.
defaults:
  - override /data: mnist
  - override /preprocess: standardize
  - override /augment: affine_elastic
  - override /model: modern_digits
  - override /optimizer: muon

augment:
  alpha: 8.0
  rotate: 13.0
  scale: 0.17

model:
  dropout: 0.15

optimizer:
  lr: 0.05
  weight_decay: 0.015

train:
  epochs: 48
  batch_size: 256
  microbatch: 64
  min_epoch_images: 5000  # so that a small folder gets enough steps
  label_smoothing: 0.1
  averaging: 0.02
