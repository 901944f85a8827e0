# An image-classification set that TensorFlow Datasets has prepared.
source: tfds
name: ???    # NAME[/CONFIG][:VERSION]
path: null   # TFDS's data folder; null is $TFDS_DATA_DIR, or ~/tensorflow_datasets
label: null  # the feature to predict; null is the set's usual one
size: null   # a side or [height, width] to resize to; null chooses from the images
fit: pad    # or crop, stretch, or ink: find it, then fit and centre it as MNIST does
val_fraction: 0.2   # used if there is no validation split
test_fraction: 0.2  # used if there is no labelled test split
split_seed: 0
split_version: 2  # 1 splits as warpsweep 0.1 did: after resizing, and keeping copies
