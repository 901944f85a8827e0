"""Where and how trials run, which is no part of their config."""

from warpsweep.config.section import Section
from warpsweep.config.types import Count


class Resources(Section):
    """hydra.launcher: where trials run, which is no part of their config. None is automatic."""

    workers: Count | None = None
    threads: Count | None = None
    pack_size: Count | None = None
    vectorize: bool | None = None
