# @package _global_
# A row of Simard et al.'s table: MLP, no distortion. They report 1.6% test error.
# It departs from the paper as experiment=simard2003 does, at a rate chosen on validation data.
defaults:
  - simard2003
  - override /model: simard_mlp
  - override /augment: none

model:
  activation: relu

optimizer:
  lr: 1.0
  step_epochs: 15

# With no distortion, the training set is learnt by heart well within this.
train:
  epochs: 60
