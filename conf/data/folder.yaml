# PATH/CLASS/IMAGE, or PATH/{train,val,test}/CLASS/IMAGE.
source: folder
path: ???
size: null  # a side or [height, width] to resize to; null chooses from the images
val_fraction: 0.2   # used if there is no val folder
test_fraction: 0.2  # used if there is no test folder
split_seed: 0
