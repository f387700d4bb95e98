"""From signals to calibrated scores, with fit beside predict, and the stored format."""
