"""The Open Inference Protocol over the model store, as its JSON. REST and gRPC translate it."""
