"""What the three gRPC services and their callers share."""
