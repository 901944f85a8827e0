_target_: hydra_plugins.warpsweep_plugins.sweeper.GridSweeper
params: {}
