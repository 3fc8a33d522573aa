"""A simulated ICU whose truth is known. It says nothing about real patients."""
