"""The files that records and picks are read from and written to."""
