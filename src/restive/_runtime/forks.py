"""The libraries whose threads a fork has left behind. The package imports this at once."""

import os
import sys

# A child inherits their pools without the threads, and would wait for those for ever.
stranded: set[str] = set()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        after_in_child=lambda: stranded.update(n for n in ("polars", "torch") if n in sys.modules)
    )
