"""How units differ from their groups."""
