"""Comparing policies by simulation."""
