"""The Open Inference Protocol where it needs the model store or a worker."""
