# Your own Flax module: model=custom model._target_=FILE.CLASS. Set its other fields as model.FIELD.
name: custom
_target_: ???
activation: null  # null leaves the module's own default
dropout: null
