# @package _global_
# The six rows of Simard et al.'s table, the CNN with no distortion, and their best row under AdamW.
#
#   warpsweep train -m sweep=simard_table
#
# The report gives only the winner's test accuracy. benchmarks/reproduce.py prints every row's.
hydra:
  sweeper:
    params:
      experiment:
        - simard2003_mlp
        - simard2003_mlp_affine
        - simard2003_mlp_squared_elastic
        - simard2003_mlp_elastic
        - simard2003_cnn
        - simard2003_cnn_affine
        - simard2003
        - simard2003_adamw
      seed: 0,1,2
