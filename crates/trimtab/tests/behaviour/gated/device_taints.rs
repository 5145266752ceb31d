use crate::support::*;

const DRIVER: &str = "gpu.example.com";
const EVENT: &str = "DeviceTaintManagerEviction";

/// The slice of a pool, with one device of each name. All get these taints.
fn slice(pool: &str, devices: &[&str], taints: Value) -> Value {
    let devices = devices
        .iter()
        .map(|it| json!({"name": it, "taints": taints}));
    object("resource.k8s.io/v1", "ResourceSlice", pool).with(json!({"spec": {
        "driver": DRIVER,
        "allNodes": true,
        "pool": {"name": pool, "generation": 1, "resourceSliceCount": 1},
        "devices": Value::from_iter(devices),
    }}))
}

/// Runs a pod on a device, through a claim. All three have the same name. The pod stays when it is
/// deleted.
fn run_on_device(t: &Test, pool: &str, name: &str, tolerations: Value) {
    let request = json!({"name": "gpu", "exactly": {"deviceClassName": DRIVER}});
    let claim = object("resource.k8s.io/v1", "ResourceClaim", name);
    t.create(claim.with(json!({"spec": {"devices": {"requests": [request]}}})));
    let claims = json!([{"name": "gpu", "resourceClaimName": name}]);
    let pod = t.create(pod(name, name).with(json!({"spec": {"resourceClaims": claims}})));
    t.wait(&pod.target(), "is ready", Value::is_ready);

    let device = json!({
        "request": "gpu",
        "driver": DRIVER,
        "pool": pool,
        "device": name,
        "tolerations": tolerations,
    });
    let status = json!({"status": {
        "allocation": {"devices": {"results": [device]}},
        "reservedFor": [{"resource": "pods", "name": name, "uid": pod.uid()}],
    }});
    t.patch(&format!("resourceclaim/{name}/status"), status);
}

fn namespace(t: &Test) -> Test {
    let t = t.another_namespace();
    t.script_shutdown(|_| Shutdown::Hold);
    t
}

fn wait_evicted(t: &Test, name: &str) {
    let target = format!("pod/{name}");
    let pod = t.wait(&target, "is being deleted", Value::is_terminating);
    pod.condition("DisruptionTarget").assert_has(json!({
        "status": "True",
        "reason": "DeletionByDeviceTaintManager",
        "message": "Device Taint manager: deleting due to NoExecute taint",
    }));
}

fn active_pods(t: &Test) -> Vec<String> {
    t.wait_quiet();
    let pods = t.list("pods").into_iter().filter(Value::is_active);
    pods.map(|pod| pod.name().to_owned()).collect()
}

pub fn a_taint_in_a_slice_evicts_those_who_do_not_tolerate_it(t: &Test) {
    let t = namespace(t);
    let tolerating = |seconds: Value| {
        json!([{
            "key": "hot",
            "operator": "Exists",
            "effect": "NoExecute",
            "tolerationSeconds": seconds,
        }])
    };
    let devices = ["brief", "forever", "patient", "plain"];
    t.create(slice(
        "a",
        &devices,
        json!([{"key": "cold", "effect": "NoSchedule"}]),
    ));
    run_on_device(&t, "a", "brief", tolerating(json!(60)));
    run_on_device(&t, "a", "forever", tolerating(Value::Null));
    run_on_device(&t, "a", "patient", tolerating(json!(3600)));
    run_on_device(&t, "a", "plain", Value::Null);
    assert_eq!(active_pods(&t), devices);

    let taint = json!({"key": "hot", "effect": "NoExecute", "timeAdded": ago(58).to_string()});
    t.patch("resourceslice/a", slice("a", &devices, json!([taint])));
    wait_evicted(&t, "plain");
    // Upstream 1.34 records this event for its first eviction alone.
    let event = t.wait_event("pod/plain", EVENT, "Marking for deletion");
    assert_eq!(
        event["source"]["component"],
        "device-taint-eviction-controller"
    );
    wait_evicted(&t, "brief");

    // A newer generation of the pool supersedes the tainted slice.
    let newer = json!({"metadata": {"name": "a2"}, "spec": {"pool": {"generation": 2}}});
    t.create(slice("a", &devices, Value::Null).with(newer));
    t.wait_event("pod/patient", EVENT, "Cancelling deletion");
    assert_eq!(active_pods(&t), ["forever", "patient"]);
}

fn rule(name: &str, selector: Value) -> Value {
    let spec =
        json!({"deviceSelector": selector, "taint": {"key": "repair", "effect": "NoExecute"}});
    object("resource.k8s.io/v1alpha3", "DeviceTaintRule", name).with(json!({"spec": spec}))
}

pub fn a_rule_evicts_from_the_devices_that_it_selects(t: &Test) {
    let t = namespace(t);
    t.create(slice("b", &["chosen", "other"], Value::Null));
    for device in ["chosen", "other", "unlisted"] {
        run_on_device(&t, "b", device, Value::Null);
    }

    if !upstream_differs("a rule without a selector taints every device") {
        t.create(rule("nothing", Value::Null));
    }
    t.create(rule("unlisted", json!({"pool": "b", "device": "unlisted"})));
    t.create(rule(
        "chosen",
        json!({"driver": DRIVER, "device": "chosen"}),
    ));

    wait_evicted(&t, "chosen");
    assert_eq!(active_pods(&t), ["other", "unlisted"]);
}

pub fn a_rule_that_needs_cel_evicts_nobody(t: &Test) {
    if upstream_differs("it evaluates the expression") {
        return;
    }
    let t = namespace(t);
    t.create(slice("c", &["spared"], Value::Null));
    run_on_device(&t, "c", "spared", Value::Null);

    let selectors = json!([{"cel": {"expression": "true"}}]);
    t.create(rule("cel", json!({"pool": "c", "selectors": selectors})));

    t.wait_event(
        "devicetaintrule/cel",
        "UnsupportedSelector",
        "No pod is evicted",
    );
    assert_eq!(active_pods(&t), ["spared"]);
}
