# @package _global_
# The 2015 source's claim 5: the preprocessing is necessary.
#
#   warpsweep train -m sweep=claim_preprocessing
defaults:
  - override /experiment: cifar2015_short

hydra:
  sweeper:
    params:
      preprocess: zca,standardize,scale
      seed: 0,1,2
