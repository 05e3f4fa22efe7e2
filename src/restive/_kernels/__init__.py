"""Compiled functions of plain arrays, and the one thread pool that runs them."""
