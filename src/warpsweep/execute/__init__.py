"""Where a pack runs: on this machine, on Ray or on Slurm."""
