name: crop_flip
crop_padding: 4   # pixels
flip: true        # left to right
test_flip: false  # score each image together with its mirror image
