# Mean 0 and variance 1 in each image, then ZCA whitening.
name: zca
contrast: true
standardize: false
zca_epsilon: 0.1
