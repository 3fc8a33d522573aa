"""Alerts as a pure function of the arrival log. The live worker and offline replay run this same code."""
