"""Cross-validation, baselines, statistics and the verdict."""
