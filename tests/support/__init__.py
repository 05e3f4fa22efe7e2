"""What several tests share: simulated worlds, independent answers and fixtures."""
