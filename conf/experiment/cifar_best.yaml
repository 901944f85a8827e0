# @package _global_
# A wider modern net on CIFAR-10, within 20 minutes on two cores.
#
#   warpsweep train experiment=cifar_best
#
# It is cifar_fast for longer, with larger shifts and a first convolution at full resolution.
defaults:
  - override /data: cifar10
  - override /preprocess: standardize
  - override /augment: shift_flip
  - override /model: modern_wide
  - override /optimizer: muon

augment:
  crop_padding: 3

train:
  epochs: 24
  batch_size: 256
  microbatch: 64
  min_epoch_images: 5000  # so that a small folder gets enough steps
  label_smoothing: 0.2
