defaults:
  - affine
  - elastic
  - _self_

name: affine_elastic
