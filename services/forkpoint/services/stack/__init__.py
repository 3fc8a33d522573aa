"""The whole stack as supervised processes on loopback."""
