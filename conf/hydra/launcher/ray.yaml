# A Ray task a pack. `workers: null` fills the cluster.
defaults:
  - packed
  - _self_

executor: ray
address: null  # HOST:PORT or auto; null is RAY_ADDRESS if set, and else a private Ray here
gpus: null     # a pack's, 0 or 1; null is 1 if the cluster has any
