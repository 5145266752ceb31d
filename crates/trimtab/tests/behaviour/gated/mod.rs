//! The controllers that a feature gate turns on. They share one cluster, on which those gates and
//! their APIs are on.

mod certificates;
mod device_taints;
mod stored_versions;

use crate::support::*;

const GATES: &str = "--feature-gates=ClusterTrustBundle=true,DRADeviceTaints=true,\
    InformerResourceVersion=true,PodCertificateRequest=true,StorageVersionAPI=true,\
    StorageVersionMigrator=true";
const APIS: &str = "--runtime-config=certificates.k8s.io/v1alpha1=true,\
    certificates.k8s.io/v1beta1=true,internal.apiserver.k8s.io/v1alpha1=true,\
    resource.k8s.io/v1alpha3=true,storagemigration.k8s.io/v1alpha1=true";

#[test]
#[ignore = "slow: starts a control plane"]
fn slow_each_gated_controller_does_its_work_under_its_stock_role() {
    let cluster = Test::own_cluster().version("1.34.3").nodes(1);
    let t = cluster.api_server_flag(GATES).api_server_flag(APIS).start();
    certificates::store_an_old_and_a_new_pod_request(&t);
    t.start_manager(&[GATES]);

    certificates::the_root_ca_is_the_one_bundle_of_its_signer(&t);
    device_taints::a_taint_in_a_slice_evicts_those_who_do_not_tolerate_it(&t);
    device_taints::a_rule_evicts_from_the_devices_that_it_selects(&t);
    device_taints::a_rule_that_needs_cel_evicts_nobody(&t);
    stored_versions::a_migration_stores_each_object_in_the_present_version(&t);
    stored_versions::a_migration_of_an_unknown_resource_waits(&t);
    stored_versions::a_storage_version_forgets_the_servers_that_have_gone(&t);
    certificates::only_the_old_pod_request_is_deleted(&t);

    t.wait_quiet();
    t.manager().stop();
    t.assert_no_write_is_planned(&[GATES]);
}
