# @package _global_
# Simard, Steinkraus and Platt (ICDAR 2003): the CNN with elastic distortion, on MNIST.
#
#   warpsweep train experiment=simard2003
#
# The paper leaves open the activation (here ReLU, which beat tanh on validation data), the pixel
# scale (0 to 1) and the batch size.
# Departures: its rate of 0.005 suits one example a step and falls every 100 of "hundreds of"
# epochs. Here batches of 100 take a rate of 0.25, which falls every 50 of 200 epochs.
defaults:
  - override /data: mnist
  - override /preprocess: scale
  - override /augment: elastic
  - override /model: simard_cnn
  - override /optimizer: sgd_2003

model:
  activation: relu

train:
  epochs: 200
  batch_size: 100
