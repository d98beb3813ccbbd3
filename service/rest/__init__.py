"""HTTP in front of the engine. It only translates; the engine makes the decisions."""
