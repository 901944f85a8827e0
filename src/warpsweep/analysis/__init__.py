"""Read trial folders and compare them, as numbers. Needs no JAX."""
