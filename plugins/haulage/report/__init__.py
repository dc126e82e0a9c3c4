"""A run's report as text and as a page."""
