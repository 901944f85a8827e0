# @package _global_
# A row of Simard et al.'s table: MLP, elastic distortion. They report 0.7% test error. Otherwise
# it is experiment=simard2003, with the same departures.
defaults:
  - /experiment/simard2003
  - override /model: simard_mlp
  - override /augment: elastic
