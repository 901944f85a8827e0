# @package _global_
# Liu Longpo's Keras network for CIFAR-10 (August 2015).
#
#   warpsweep train experiment=cifar2015
#
# No details of its preprocessing survive; here it is contrast normalisation and ZCA, with an
# epsilon chosen on validation data. Its script passes l2=0.001, which the Keras of the day
# ignored, so there is no weight decay.
defaults:
  - override /data: cifar10
  - override /preprocess: zca
  - override /augment: none
  - override /model: cifar_cnn
  - override /optimizer: sgd_2015

preprocess:
  zca_epsilon: 1.0

train:
  epochs: 35
  batch_size: 50
