"""The way to a server, over gRPC."""
