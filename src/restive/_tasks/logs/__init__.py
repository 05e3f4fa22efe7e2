"""Reading logs and reward tables, as people really save them."""
