"""Threads, executors, progress, forks, safe reads and writes, errors and size limits."""
