"""Relations that rows can also be removed from, and the rounds that keep a view up to date."""
