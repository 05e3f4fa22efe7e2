"""What the cells of a column mean: ids, periods, labels and numbers."""
