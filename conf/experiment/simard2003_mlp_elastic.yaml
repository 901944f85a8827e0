# @package _global_
# A row of Simard et al.'s table: MLP, elastic distortion. They report 0.7% test error.
# It departs from the paper as experiment=simard2003 does, at a rate chosen on validation data.
defaults:
  - simard2003
  - override /model: simard_mlp
  - override /augment: elastic

model:
  activation: relu

optimizer:
  lr: 1.0
