//! A real etcd and kube-apiserver with simulated nodes, for tests.
