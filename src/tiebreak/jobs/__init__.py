"""One resumable map over rows, in this process or on Ray, and the four jobs that use it."""
