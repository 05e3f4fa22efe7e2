"""Dynamics and rewards of observed states."""
