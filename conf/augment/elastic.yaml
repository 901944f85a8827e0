name: elastic
alpha: 34.0  # strength, in pixels
sigma: 4.0   # smoothness, in pixels
