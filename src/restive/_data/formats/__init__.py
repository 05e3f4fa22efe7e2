"""From a file or a frame to cells of text."""
