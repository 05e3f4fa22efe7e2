"""How well a fitted model is known."""
