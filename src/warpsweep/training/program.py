"""What tracing a config shows of it. The parent process reads this, so it needs no JAX."""

from typing import NamedTuple


class Program(NamedTuple):
    key: str  # Equal for trials that share all their compiled code.
    traced: tuple[str, ...]  # The settings that reach it as arrays, by dotted key.
    has_convolution: bool  # XLA's own, that is.
    state_bytes: int  # A trial holds these throughout,
    working_bytes: int  # and these only while its step runs. Both are estimates.
    has_callback: bool = False
