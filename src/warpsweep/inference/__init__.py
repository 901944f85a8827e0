"""Use trained nets on new images."""
