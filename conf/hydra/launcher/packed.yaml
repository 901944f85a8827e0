_target_: hydra_plugins.warpsweep_plugins.launcher.PackedLauncher
executor: local
workers: null    # processes; null is one a core, or one a GPU
threads: null    # in each process; null is 1 in a sweep, and every core for a single trial
pack_size: null  # the most trials in a pack; null is 16 on the CPU and 64 on an accelerator
vectorize: null  # vmap over a pack; null is true on an accelerator and false on the CPU
checkpoint_seconds: null  # null is 50 times as long as a save takes, and at least 10
