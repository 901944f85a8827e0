name: crop_flip
crop_padding: 4  # pixels
flip: true       # left to right
