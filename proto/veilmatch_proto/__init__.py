"""The gRPC protocol: .proto files and the stubs generated from them."""
