"""The protocols that clients and upstreams speak, read and written without any I/O."""
