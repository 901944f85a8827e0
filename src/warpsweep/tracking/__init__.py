"""W&B runs, which mirror trial folders. The folders are the record."""
