# @package _global_
# How strong and how smooth should the elastic distortion be? Simard et al. chose 34 and 4.
#
#   warpsweep train -m sweep=distortion
defaults:
  - override /augment: elastic

hydra:
  sweeper:
    params:
      augment.alpha: 8.0,17.0,34.0,68.0
      augment.sigma: 2.0,4.0,8.0
      seed: 0,1,2
