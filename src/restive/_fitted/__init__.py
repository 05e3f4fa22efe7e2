"""A `Model`: its units, its hierarchy and its posterior."""
