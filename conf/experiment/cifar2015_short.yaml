# @package _global_
# experiment=cifar2015 at a 70th of the training, for the claim_* presets.
#
# Departures: 2 epochs for the source's 35, and 10,000 training images for its 40,000.
defaults:
  - cifar2015
  - _self_

train:
  epochs: 2
  examples: 10000
