"""Hydra imports this package in every Hydra program, so warpsweep is imported only on use."""
