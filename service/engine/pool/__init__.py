"""Worker processes, and how jobs reach them."""
