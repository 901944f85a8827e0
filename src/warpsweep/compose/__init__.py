"""Everything that knows Hydra: overrides in, typed configs out."""
