"""The report for a programme's manager. It words and lays out figures made in `briefing`."""
