"""The exact optimum, over the joint states of all arms."""
