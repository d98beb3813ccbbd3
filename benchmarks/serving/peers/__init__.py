"""What the other servers run. Each file is imported in its server's own environment."""
