# @package _global_
# Simard et al.'s CNN with elastic distortion, for which they report 0.4% test error.
# Besides the departures of experiment=simard2003, AdamW with cosine decay replaces their plain SGD.
defaults:
  - simard2003
  - override /optimizer: adamw
