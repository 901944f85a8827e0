# For short runs, which have no time to learn from larger shifts.
defaults:
  - crop_flip
  - _self_

name: shift_flip
crop_padding: 2
test_flip: true
