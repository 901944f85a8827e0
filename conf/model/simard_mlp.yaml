name: simard_mlp
_target_: warpsweep.models.SimardMLP
hidden: 800
activation: tanh
dropout: 0.0  # on the hidden units
