"""W&B runs, which mirror trial folders. The folders are the record."""

from warpsweep.tracking.mirror import Mirror
from warpsweep.tracking.runs import check_tracking

__all__ = ["Mirror", "check_tracking"]
