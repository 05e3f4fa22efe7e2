"""Arms, problems and errors. Input is validated here, once."""
