"""One pass over a traced model, which computes the same values in a faster way."""

from warpsweep.fast.interpreter import rewritten

__all__ = ["rewritten"]
