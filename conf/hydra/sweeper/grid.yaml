_target_: warpsweep.config.GridSettings
params: {}
halving: false     # stop the worse configs early
halving_factor: 3  # at each rung, one config in this many goes on
halving_rounds: 2  # rungs, at 1/9 and 1/3 of the epochs with these values
