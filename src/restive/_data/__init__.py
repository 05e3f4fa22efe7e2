"""From files and frames to a `Log`, as people really save them."""
