# @package _global_
defaults:
  - override /data: cifar10
  - override /preprocess: standardize
  - override /augment: shift_flip
  - override /model: modern_cnn
  - override /optimizer: muon

model:
  channels: [64, 128, 192]

augment:
  crop_padding: 3

optimizer:
  lr: 0.07
  weight_decay: 0.05

train:
  epochs: 18
  batch_size: 256
  label_smoothing: 0.2
