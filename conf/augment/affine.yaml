# Each is drawn uniformly between minus and plus its value. Simard et al. give no ranges.
name: affine
translate: 0.07  # share of a side: 2 pixels of 28
rotate: 12.0     # degrees
skew: 0.15       # slope
scale: 0.12      # share of the size, for each axis
