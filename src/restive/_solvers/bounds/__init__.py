"""Relaxations of the budget, and the upper bounds that they give."""
