"""The alert worker, and the Redis streams on either side of it."""
