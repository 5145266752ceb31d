//! The gates and the releases' changes of autoscalers, quotas, namespaces and claims.

mod autoscaler;
mod beta_apis;
mod claims;
mod quota;

use trimtab_testenv::Port;

use super::{autoscaler::FLAGS, metrics_api::MetricsApi};
use crate::{binary::caller::Caller, support::*};

const ALPHA_GATES: &str =
    "--feature-gates=HPAConfigurableTolerance=true,HPAScaleToZero=true,DRAExtendedResource=true";
const GATES_OFF: &str = "--feature-gates=PodLevelResources=false,InPlacePodVerticalScaling=false,\
    VolumeAttributesClass=false,DRAAdminAccess=false,DRAPrioritizedList=false";
const CONTROLLERS: &str = "--controllers=deployment,replicaset,horizontalpodautoscaling,\
    resourcequota,resourceclaim-controller,pvc-protection";

type Story<'a> = &'a (dyn Fn(&Test) + Sync);

/// Runs the stories side by side, each in a namespace of its own.
fn run(t: &Test, stories: &[Story<'_>]) {
    std::thread::scope(|scope| {
        for story in stories {
            let t = t.another_namespace();
            scope.spawn(move || story(&t));
        }
    });
}

/// Starts the manager, with a port that anybody may read.
fn start(t: &Test, flags: &[&str]) -> (Manager, Caller) {
    let port = Port::reserve().expect("a free port");
    let secure_port = format!("--secure-port={port}");
    let open = "--authorization-always-allow-paths=/healthz,/readyz,/metrics";
    let manager = t.start_manager(&[FLAGS, &[CONTROLLERS, &secure_port, open], flags].concat());
    let caller = Caller::anonymous(&port);
    caller.wait("/healthz", 200, "ok");
    (manager, caller)
}

/// Gives a stock role a rule that a later release has.
fn grant(t: &Test, role: &str, rule: Value) {
    let add = json!([{"op": "add", "path": "/rules/-", "value": rule}]);
    let role = format!("clusterrole/system:controller:{role}");
    t.try_patch(&role, Patch::Json, add)
        .expect("the role exists");
}

/// The server has the alpha gates on throughout, so that it keeps their fields.
#[test]
#[ignore = "long: starts a control plane"]
fn long_autoscalers_quotas_and_claims_follow_their_gates_and_their_release() {
    let cluster = Test::own_cluster().version("1.34.3");
    let t = cluster.api_server_flag(ALPHA_GATES).start();
    let api = &MetricsApi::start(&t);

    let (manager, port) = start(&t, &[ALPHA_GATES]);
    run(
        &t,
        &[
            &|t| autoscaler::has_its_own_tolerance(t, api, true),
            &|t| autoscaler::measures_against_a_pods_own_requests(t, api, true),
            &|t| autoscaler::goes_to_zero_and_back_by_its_minimum(t, api),
            &|t| autoscaler::shows_memory_as(t, api, "2Mi"),
            &|t| quota::charges_devices_to_extended_resources(t, false),
            &claims::the_claim_of_an_extended_resource_goes_when_its_pod_ends,
        ],
    );
    autoscaler::reports_its_work(&port);
    manager.stop();

    let (manager, _) = start(&t, &[GATES_OFF]);
    run(
        &t,
        &[
            &|t| autoscaler::has_its_own_tolerance(t, api, false),
            &|t| autoscaler::measures_against_a_pods_own_requests(t, api, false),
            &quota::counts_only_the_spec_of_containers,
            &quota::has_no_scope_of_attributes_classes,
            &claims::a_template_that_needs_a_gate_gives_no_claim,
        ],
    );
    manager.stop();

    if upstream_differs("1.34 cannot behave as 1.37") {
        return;
    }
    // This server has no PodGroups, which must hold up nothing.
    let groups = "--feature-gates=GenericWorkload=true,DRAWorkloadResourceClaims=true";
    let (_manager, port) = start(&t, &["--emulated-version=1.37", groups]);
    let binding = json!({
        "apiGroups": ["resource.k8s.io"],
        "resources": ["resourceclaims/binding"],
        "verbs": ["update", "patch"],
    });
    grant(&t, "resource-claim-controller", binding);
    run(
        &t,
        &[
            &|t| autoscaler::goes_to_zero_and_back_by_its_condition(t, api),
            &|t| quota::charges_devices_to_extended_resources(t, true),
            &claims::a_generated_claim_does_not_block_its_pod,
            &claims::a_volume_claim_says_whether_it_is_unused,
        ],
    );
    port.wait("/readyz", 200, "ok");
}
