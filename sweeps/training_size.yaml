# @package _global_
# Simard et al.'s argument for distortion: it stands in for more training data.
# Every size trains for the same number of epochs, so the small ones take fewer steps.
#
#   warpsweep train -m sweep=training_size
defaults:
  - override /data: mnist

train:
  min_epoch_images: 1  # a modern recipe would repeat the small ones

hydra:
  sweeper:
    params:
      train.examples: 500,2000,10000,50000
      augment: none,elastic
      seed: 0,1,2
