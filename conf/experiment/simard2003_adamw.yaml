# @package _global_
# Simard et al.'s CNN with elastic distortion, for which they report 0.4% test error.
# Besides the departures of experiment=simard2003, 100 epochs of AdamW, with cosine decay and weight
# decay, replace their plain SGD.
defaults:
  - simard2003
  - override /optimizer: adamw

optimizer:
  weight_decay: 0.1

train:
  epochs: 100
