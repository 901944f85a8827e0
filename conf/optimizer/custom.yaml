# Any function f(learning_rate, **fields) that gives an Optax transformation:
# optimizer=custom optimizer._target_=optax.lion. Set its other fields as optimizer.FIELD.
kind: custom
_target_: ???
lr: 0.001
schedule: cosine
