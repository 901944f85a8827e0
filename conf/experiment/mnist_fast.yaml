# @package _global_
defaults:
  - override /data: mnist
  - override /preprocess: standardize
  - override /augment: affine
  - override /model: modern_cnn
  - override /optimizer: muon

train:
  epochs: 2
  batch_size: 128
  label_smoothing: 0.1
