"""Measurements that users run: accuracy and timing."""
