# @package _global_
# CNN, no distortion, which Simard et al.'s table lacks. Otherwise it is experiment=simard2003,
# with the same departures.
defaults:
  - /experiment/simard2003
  - override /augment: none
