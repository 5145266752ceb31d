//! One story of the Website operator: on a real server, in memory, and under faults.

use trimtab_examples::website::{api, controller, webhooks};
use trimtab_testenv::Simulation;

use crate::{support::*, website::operator};

fn simulation() -> Simulation {
    let set_up = |manager: &mut Manager| {
        controller::add_to(manager);
        Ok(())
    };
    Simulation::new(set_up)
        .crd(api::crd())
        .webhooks(&webhooks::all())
}

/// `settle` is called while the Website has its children.
async fn story(
    client: &trimtab_testenv::Client,
    namespace: &str,
    settle: impl AsyncFn(),
) -> Result<(), Failure> {
    let websites = format!("/apis/example.com/v1/namespaces/{namespace}/websites");
    let path = format!("{websites}/shop");
    for image in ["web:1", "web:2"] {
        let website = json!({
            "apiVersion": "example.com/v1",
            "kind": "Website",
            "metadata": {"name": "shop", "namespace": namespace},
            "spec": {"image": image},
        });
        let applied = client.apply(&website).await?;
        assert_eq!(applied["spec"]["replicas"], 1, "the webhook defaults it");
        let is_ready = |website: &Value| {
            let ready = &website["status"]["conditions"][0];
            ready["status"] == "True"
                && ready["observedGeneration"] == applied["metadata"]["generation"]
        };
        eventually("it is ready")
            .until(|| client.get(&path), is_ready)
            .await;
    }
    settle().await;

    client.delete(&path, &json!({})).await?;
    let pods = format!("/api/v1/namespaces/{namespace}/pods");
    for collection in [websites, pods] {
        eventually("all is gone")
            .until(|| client.list(&collection), Vec::is_empty)
            .await;
    }
    settle().await;
    let directory = client
        .get("/api/v1/namespaces/default/configmaps/websites")
        .await?;
    assert_eq!(directory["data"][format!("{namespace}.shop")], Value::Null);
    Ok(())
}

#[test]
fn a_websites_story_holds_on_a_real_server() {
    test(async |t| {
        let _operator = operator(&t).await;
        story(t.plane.client(), &t.namespace, async || ())
            .await
            .unwrap();
    });
}

#[test]
fn a_websites_story_holds_in_memory() {
    simulation().run(async |world| story(world.client(), "default", async || ()).await);
}

fn under_faults(simulation: Simulation) {
    simulation.run_under_faults(async |world| {
        story(world.client(), "default", async || world.settle().await).await
    });
}

#[test]
#[ignore = "long: ten seeds"]
fn long_a_websites_story_holds_under_faults() {
    under_faults(simulation().seeds(10));
}

#[test]
#[ignore = "long: a crash after each write, and as many seeds of other faults"]
fn long_a_websites_story_holds_under_every_seed() {
    under_faults(simulation());
}
