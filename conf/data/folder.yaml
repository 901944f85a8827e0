# PATH/CLASS/IMAGE, or PATH/{train,val,test}/CLASS/IMAGE.
source: folder
path: ???
size: null  # a side or [height, width] to resize to; null chooses from the images
fit: pad    # or crop, stretch, or ink: find it, then fit and centre it as MNIST does
group: auto  # subfolders; or none, or a pattern over a path that names its writer or source
val_fraction: 0.2   # used if there is no val folder
test_fraction: 0.2  # used if there is no test folder
split_seed: 0
split_version: 2  # 1 splits as warpsweep 0.1 did: after resizing, and keeping copies
