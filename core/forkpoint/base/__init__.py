"""What every layer shares: errors, frozen records, safe file writing and progress."""
