source: cifar10
path: null  # cifar-10-binary.tar.gz or its folder; null downloads it
val_fraction: 0.2  # the last 10,000, as in the 2015 script
