# A NumPy archive with x_train and y_train, train_images and train_labels, or images and labels.
source: npz
path: ???
size: null  # a side or [height, width] to resize to; null chooses from the images
fit: pad    # or crop, stretch, or ink: find it, then fit and centre it as MNIST does
val_fraction: 0.2   # used if there are no val arrays
test_fraction: 0.2  # used if there are no test arrays
split_seed: 0
split_version: 2  # 1 splits as warpsweep 0.1 did: after resizing, and keeping copies
