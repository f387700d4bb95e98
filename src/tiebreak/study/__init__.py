"""Everything that learns from labels or reports on them: splits, fitting, baselines, statistics, gates, the report."""
