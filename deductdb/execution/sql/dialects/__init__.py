"""What each database spells or computes in its own way."""
