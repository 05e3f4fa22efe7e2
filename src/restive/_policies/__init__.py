"""Rules that turn states into actions within the budget."""
