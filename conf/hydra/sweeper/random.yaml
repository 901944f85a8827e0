defaults:
  - tpe
  - _self_

sampler: random
batch_size: 256  # it learns nothing from outcomes, so it need not wait for them
