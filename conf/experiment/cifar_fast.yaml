# @package _global_
# A modern net on CIFAR-10, in under two minutes on two cores.
#
#   warpsweep train experiment=cifar_fast
#   warpsweep train experiment=cifar_fast data=folder data.path=DIR
#
# After Jordan's airbench (arXiv 2404.00498). Departures, for a CPU: the net is narrower, its
# whitening has a stride in place of the first pooling, and the batches are smaller. Weight decay
# stands in for renormalising the filters, and Adam for SGD on the biases and the output layer.
defaults:
  - override /data: cifar10
  - override /preprocess: standardize
  - override /augment: shift_flip
  - override /model: modern_cnn
  - override /optimizer: muon

train:
  epochs: 4
  batch_size: 128
  microbatch: 64
  min_epoch_images: 5000  # so that a small folder gets enough steps
  label_smoothing: 0.2
