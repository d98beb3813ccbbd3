"""The parts of the Open Inference Protocol that need no transport and no server."""
