# Pixels from 0 to 1.
name: scale
contrast: false
standardize: false
