"""Saving and loading, and models typed as JSON."""
