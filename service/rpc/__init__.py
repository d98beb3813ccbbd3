"""The Open Inference Protocol over gRPC. Workers import `jobs`, which needs only protobuf."""
