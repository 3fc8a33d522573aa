"""Training on Ray, logged to MLflow."""
