"""Arms, problems, rules and beliefs. Input is validated here, once."""
