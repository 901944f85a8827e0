# @package _global_
# Not in train.yaml, where these would beat a preset's choice of sweeper or launcher.
defaults:
  - override /hydra/sweeper: grid
  - override /hydra/launcher: packed
