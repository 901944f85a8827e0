# @package _global_
# CNN, no distortion, which Simard et al.'s table lacks. Otherwise it is experiment=simard2003,
# with the same departures.
defaults:
  - simard2003
  - override /augment: none

optimizer:
  step_epochs: 15

# With no distortion, the training set is learnt by heart well within this.
train:
  epochs: 60
