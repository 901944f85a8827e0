# Any function that gives arrays under the keys that data=npz takes:
# data=custom data._target_=FILE.FUNCTION. Set its fields as data.FIELD.
source: custom
_target_: ???
size: null  # a side or [height, width] to resize to; null chooses from the images
fit: pad    # or crop, stretch or ink
val_fraction: 0.2   # used if there are no val arrays
test_fraction: 0.2  # used if there are no test arrays
split_seed: 0
split_version: 2
