"""Functions from arms to frozen results."""
