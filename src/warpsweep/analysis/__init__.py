"""Read trial folders and compare them. Needs no JAX."""
