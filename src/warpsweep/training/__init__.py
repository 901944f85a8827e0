"""Train packs of trials. This package emits metrics and outcomes, and does no I/O."""
