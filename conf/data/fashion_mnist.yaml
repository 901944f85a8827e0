source: fashion_mnist
path: null  # a folder with the four archives; null downloads them
val_fraction: 0.2
split_seed: 0
