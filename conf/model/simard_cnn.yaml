name: simard_cnn
_target_: warpsweep.models.SimardCNN
channels: [5, 50]
hidden: 100
activation: tanh
dropout: 0.0  # on the hidden units
