# @package _global_
# A row of Simard et al.'s table: CNN, affine distortion. They report 0.6% test error. Otherwise
# it is experiment=simard2003, with the same departures.
defaults:
  - simard2003
  - override /augment: affine
