//! Keeps a copy of a local file in a ConfigMap. Kubernetes cannot know when the file changes, so
//! whoever changes it rings a bell, which feeds a Channel source:
//!
//! ```sh
//! channel 127.0.0.1:8080 motd.txt &
//! kubectl create configmap motd
//! curl -X POST 127.0.0.1:8080/ring
//! ```

use trimtab_runtime::{
    Action, Client, Failure, Key, Request,
    cache::Selection,
    controller::Reconciler,
    handler,
    k8s_openapi::api::core::v1::ConfigMap,
    launch,
    manager::Options,
    rbac::{Rule, Verb},
    serve::{Server, StatusCode, text},
    source,
    tokio::{fs, sync::mpsc},
    view::Typed,
};

struct Copier {
    file: String,
}

impl Reconciler for Copier {
    async fn reconcile(&self, request: Request, client: Client) -> Result<Action, Failure> {
        if let Some(map) = client.get::<ConfigMap>(&request).await? {
            let content = fs::read_to_string(&self.file).await?;
            client
                .modify(&map, |map| {
                    map.data = Some([("content".into(), content)].into())
                })
                .await?;
        }
        Ok(Action::Done)
    }
}

fn main() -> std::process::ExitCode {
    let mut options = Options::default();
    let only_ours = Selection::all()
        .namespaces(["default"])
        .field("metadata.name", "motd");
    options.cluster.cache = options.cluster.cache.select(ConfigMap::kind(), only_ours);

    launch(options, |manager| {
        let mut args = std::env::args().skip(1);
        let (address, file) = args
            .next()
            .zip(args.next())
            .ok_or("usage: channel ADDRESS FILE")?;
        let maps = manager.cluster().cache().informer::<ConfigMap>();
        let (bell, rings) = mpsc::channel(1);
        manager
            .controller("copier")
            .for_(&maps)
            .watches(source::channel(rings), handler::object())
            .rbac(Rule::on::<ConfigMap>([Verb::Patch]).named("motd"))
            .reconcile(Copier { file });

        let ring = move |_| {
            let Some(map) = maps.get(&Key::new("default", "motd")) else {
                return std::future::ready(text(StatusCode::NOT_FOUND, ""));
            };
            // A full channel holds a ring already, and one is enough.
            let _ = bell.try_send(map);
            std::future::ready(text(StatusCode::ACCEPTED, ""))
        };
        manager.add("bell", Server::bind(&address)?.route("/ring", ring));
        Ok(())
    })
}
