name: modern_cnn
_target_: warpsweep.models.ModernCNN
channels: [32, 64, 128]  # a width for each group of two convolutions
patch: 4                 # the first layer takes patches of this side,
stride: 2                # this far apart,
whiten: true             # and whitens them
activation: gelu
dropout: 0.0  # before the output layer
