"""Whittle and Gittins indices of observed arms."""
