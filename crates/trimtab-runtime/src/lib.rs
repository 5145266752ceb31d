//! An operator framework for Kubernetes: cache, queue, controllers, manager, leader election.
