"""Estimating dynamics and rewards from what a log shows."""
