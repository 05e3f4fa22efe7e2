"""Fitting the hierarchical model: how units differ, how they were chosen, and what time does."""
