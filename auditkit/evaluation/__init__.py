"""Scoring every sample under every condition, in shards that can be cached or sent to workers."""
