"""HTTP in front of the engine. It translates and decides nothing."""
