"""Bundles, their versions in MLflow, and the ledger that says which version serves."""
