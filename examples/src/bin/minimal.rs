//! Counts the keys of each ConfigMap labelled `example.com/count=true`, in an annotation.

use trimtab_runtime::k8s_openapi::api::core::v1::ConfigMap;
use trimtab_runtime::rbac::{Rule, Verb};
use trimtab_runtime::{Action, Client, Failure, Request, kind, launch};

async fn reconcile(request: Request, client: Client) -> Result<Action, Failure> {
    let Some(map) = client.get::<ConfigMap>(&request).await? else {
        return Ok(Action::Done);
    };
    if map
        .meta
        .labels()
        .get("example.com/count")
        .is_some_and(|value| value == "true")
    {
        let keys = map.data.iter().flatten().count().to_string();
        let annotate = |map: &mut ConfigMap| {
            map.metadata
                .annotations
                .get_or_insert_default()
                .insert("example.com/keys".into(), keys);
        };
        // This sends only the difference, and nothing if there is none.
        client.modify(&map, annotate).await?;
    }
    Ok(Action::Done)
}

fn main() -> std::process::ExitCode {
    launch(Default::default(), |manager| {
        manager
            .controller("counter")
            .for_(kind::<ConfigMap>())
            .rbac(Rule::on::<ConfigMap>([Verb::Patch]))
            .reconcile(reconcile);
        Ok(())
    })
}
