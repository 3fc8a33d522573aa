"""Protocol buffers of the package forkpoint.v1, and the stubs that `make protos` generates from them."""
