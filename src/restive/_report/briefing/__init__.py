"""The figures behind the report."""
