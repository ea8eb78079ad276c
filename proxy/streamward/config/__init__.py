"""Settings and rules: their shapes, loading and matching."""
