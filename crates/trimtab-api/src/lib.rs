//! Kubernetes wire formats without I/O: protobuf frames, field splicing, compact metadata, selectors.
