"""The report: one HTML file that a clinician can read and print."""
