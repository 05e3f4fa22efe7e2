"""How results are shown: as charts, as data frames and in notebooks."""
