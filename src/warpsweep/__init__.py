"""Fast, reproducible hyperparameter sweeps of small CNNs."""
