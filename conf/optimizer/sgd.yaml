kind: sgd
lr: 0.03
momentum: 0.9
nesterov: false
weight_decay: 0.0
warmup: 0.0         # the share of all steps over which the learning rate rises from 0
clip_norm: null     # clip the gradient to this global norm
schedule: cosine    # constant, step, inverse_time, cosine or linear
step_epochs: 10     # step: every this many epochs,
step_factor: 0.3    # the rate is multiplied by this
time_decay: 1.0e-6  # inverse_time: lr / (1 + time_decay x step)
