"""From a `Log` to a `Model`."""
