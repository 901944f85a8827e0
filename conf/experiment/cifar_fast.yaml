# @package _global_
defaults:
  - override /data: cifar10
  - override /preprocess: standardize
  - override /augment: shift_flip
  - override /model: modern_cnn
  - override /optimizer: muon

train:
  epochs: 3
  batch_size: 128
  label_smoothing: 0.2
