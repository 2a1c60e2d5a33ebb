"""Judging and explaining models: metrics, validation, tuning, importance. No Qt."""
