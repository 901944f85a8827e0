source: mnist
path: null  # a folder with the four archives; null downloads them
val_fraction: 0.16666666666666666  # the last 10,000, as in Simard et al.
