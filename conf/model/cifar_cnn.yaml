name: cifar_cnn
_target_: warpsweep.models.CifarCNN
channels: [32, 32, 64]
hidden: 512
activation: relu  # after each convolution
hidden_activation: tanh
dropout: 0.25  # after each convolution
