"""Whether this process is a fork that Polars cannot work in. The package imports this at once."""

import os
import sys

# A fork inherits Polars' thread pools without their threads, and waits for them for ever.
has_stranded_polars = False


def _after_fork() -> None:
    global has_stranded_polars
    has_stranded_polars = "polars" in sys.modules


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
