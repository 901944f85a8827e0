# Mean 0 and variance 1 in each channel.
name: standardize
contrast: false
standardize: true
