defaults:
  - data: mnist5k
  - preprocess: standardize
  - augment: elastic
  - model: simard_cnn
  - optimizer: adamw
  - hydra/plugins
  - _self_
  - experiment: null
  - sweep: null
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

seed: 0
objective: auto  # what to rank by: accuracy, balanced_accuracy, macro_f1, loss or your own metric

train:
  epochs: 25
  batch_size: 50
  microbatch: all       # or cut each batch into parts of at most this size, a core for each
  loss: cross_entropy   # or squared_error, focal, or your own: train.loss._target_=FILE.FUNCTION
  class_weights: none   # or balanced
  precision: float32    # or bfloat16
  fast_pass: true       # false runs the model exactly as it is written
  examples: all         # or only this many images of the training split
  min_epoch_images: 1   # an epoch repeats a smaller training split until it has this many
  label_smoothing: 0.0  # the share of each target that is spread over all classes
  averaging: 0.0        # score a moving average of the weights, over this share of the steps

wandb:
  mode: auto     # WANDB_MODE if set; else online with credentials, offline without
  project: null  # WANDB_PROJECT if set; else warpsweep
  entity: null
  tags: []

hydra:
  help:
    app_name: warpsweep train
    header: |
      warpsweep train [OVERRIDE...]       one trial:  augment=none optimizer.lr=0.01
      warpsweep train -m OVERRIDE...      a sweep:    model.dropout=0,0.25 seed=0,1,2
      warpsweep train -m sweep=NAME       a study:    sweep=quickstart
    footer: |
      --cfg job prints a config without training. --hydra-help lists Hydra's other flags.
