"""Stepping arms through time under a policy."""
