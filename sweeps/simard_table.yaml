# @package _global_
# The six rows of Simard et al.'s table, and the CNN with no distortion.
#
#   warpsweep train -m sweep=simard_table
hydra:
  sweeper:
    params:
      experiment:
        - simard/mlp
        - simard/mlp_affine
        - simard/mlp_squared_elastic
        - simard/mlp_elastic
        - simard/cnn
        - simard/cnn_affine
        - simard2003
      seed: 0,1,2
