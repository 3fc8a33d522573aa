"""The region service."""
