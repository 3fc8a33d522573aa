"""Readers: from a database download or a hospital's export to a cohort."""
