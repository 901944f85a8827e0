"""What to train next: the loop, grids, searches, halving and resuming."""
