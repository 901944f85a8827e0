defaults:
  - grid
  - _self_

_target_: warpsweep.config.SearchSettings
sampler: tpe
n_trials: 48   # configs; each trains on every value of `seed`
batch_size: 8  # configs that are proposed, and trained, together
seed: 0        # of the proposals
