"""What the server and the client agree on. It imports neither's stack."""
