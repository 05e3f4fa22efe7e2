"""Arms whose state is hidden: their Gittins index, and their chain of beliefs."""
