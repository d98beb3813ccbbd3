"""Model files, read into the same graphs as everything else."""
