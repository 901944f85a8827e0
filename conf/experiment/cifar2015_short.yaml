# @package _global_
# experiment=cifar2015 at a 70th of the training, for the claim_* presets.
#
# Departures: 2 epochs for the source's 35, and 10,000 training images for its 40,000.
# ZCA keeps its usual epsilon of 0.1.
defaults:
  - cifar2015
  - _self_

preprocess:
  zca_epsilon: 0.1

train:
  epochs: 2
  examples: 10000
