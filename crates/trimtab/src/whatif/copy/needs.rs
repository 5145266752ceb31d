//! What else has to be in the copy for the controllers to treat an object as they really would.

use serde_json::Value;
use trimtab_api::{Key, Kind, Map};
use trimtab_runtime::{discovery::Catalog, internal::Listing};

use crate::{
    json::{items, text},
    whatif::{
        change::Step,
        kinds::{
            self, CLAIM, CLASS, DAEMON_SET, DEPLOYMENT, ENDPOINTS, NAMESPACE, NODE, POD,
            REPLICA_SET, REPLICATION_CONTROLLER, REVISION, SERVICE, STATEFUL_SET, VOLUME,
        },
        objects::{self, Item},
        remote::{Remote, Unread},
    },
};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    One(Kind, Key),
    Many(Kind, Listing),
    /// The claims with the names that a StatefulSet gives. They may lack its labels.
    ClaimsOfSet {
        namespace: String,
        prefixes: Vec<String>,
    },
    /// The volumes that a new claim could get.
    FreeVolumes,
    /// The pods that use a claim. It cannot go while they do.
    Users {
        namespace: String,
        claims: Vec<String>,
    },
    /// The workloads of a kind that would adopt a pod with these labels.
    Adopters {
        kind: Kind,
        namespace: String,
        labels: Vec<(String, String)>,
    },
}

pub enum Found {
    Items(Vec<Item>),
    Needs(Vec<Need>),
}

impl Need {
    pub fn all(kind: Kind, namespace: &str) -> Self {
        Self::selected(kind, namespace, String::new())
    }

    pub fn selected(kind: Kind, namespace: &str, labels: String) -> Self {
        Self::Many(
            kind,
            Listing {
                namespace: namespace.into(),
                labels,
                ..Listing::default()
            },
        )
    }

    pub fn kind(&self) -> &Kind {
        static KINDS: [Kind; 3] = [CLAIM, VOLUME, POD];
        match self {
            Self::One(kind, _) | Self::Many(kind, _) | Self::Adopters { kind, .. } => kind,
            Self::ClaimsOfSet { .. } => &KINDS[0],
            Self::FreeVolumes => &KINDS[1],
            Self::Users { .. } => &KINDS[2],
        }
    }

    pub async fn read(&self, remote: &Remote) -> Result<Found, Unread> {
        let within = |namespace: &str| Listing {
            namespace: namespace.into(),
            ..Listing::default()
        };
        let filtered = async |namespace: &str, is_wanted: &dyn Fn(&Item) -> bool| {
            let mut all = remote.list(self.kind(), &within(namespace)).await?;
            all.retain(is_wanted);
            Ok::<_, Unread>(all)
        };
        Ok(Found::Items(match self {
            Self::One(kind, key) => Vec::from_iter(remote.get(kind, key).await?),
            Self::Many(kind, listing) => remote.list(kind, listing).await?,
            Self::ClaimsOfSet {
                namespace,
                prefixes,
            } => {
                let is_of_set = |claim: &Item| {
                    let mut ordinals = prefixes
                        .iter()
                        .filter_map(|it| claim.name().strip_prefix(it));
                    ordinals.any(|ordinal| ordinal.parse::<u32>().is_ok())
                };
                filtered(namespace, &is_of_set).await?
            }
            Self::FreeVolumes => {
                filtered("", &|volume| {
                    text(&volume.json, "/spec/claimRef/uid").is_empty()
                })
                .await?
            }
            Self::Adopters {
                namespace, labels, ..
            } => {
                let labels: Map = labels.iter().cloned().collect();
                let selects =
                    |it: &Item| objects::selector(&it.json).is_some_and(|it| it.matches(&labels));
                filtered(namespace, &selects).await?
            }
            Self::Users { namespace, claims } => {
                let claims: std::collections::HashSet<_> =
                    claims.iter().map(String::as_str).collect();
                let mut pods = remote.list_pods(&within(namespace)).await?;
                pods.retain(|pod| {
                    let mut used = pod.volumes().iter().filter_map(|it| it.claim(&pod.meta));
                    used.any(|claim| claims.contains(claim.name.as_str()))
                });
                return Ok(Found::Needs(
                    pods.iter()
                        .map(|it| Self::One(POD, it.meta.key()))
                        .collect(),
                ));
            }
        }))
    }
}

/// What any copied object needs.
pub fn of(item: &Item, catalog: &Catalog) -> Vec<Need> {
    let object = &item.json;
    let namespace = item.namespace();
    let mut needs = Vec::new();
    if !namespace.is_empty() {
        needs.push(Need::One(NAMESPACE, Key::cluster(namespace)));
    }
    let owners = objects::owners(object).iter();
    let owners = owners.filter_map(|owner| locate(owner, namespace, catalog));
    needs.extend(owners.map(|(kind, key)| Need::One(kind, key)));

    if kinds::is_workload(object) {
        needs.extend(members(item));
        needs.extend(claims(&object["spec"]["template"], namespace, None));
    } else if item.kind == POD {
        needs.extend(claims(object, namespace, Some(item.name())));
    } else if item.kind == CLAIM {
        needs.push(Need::all(CLASS, ""));
        needs.push(match text(object, "/spec/volumeName") {
            "" => Need::FreeVolumes,
            volume => Need::One(VOLUME, Key::cluster(volume)),
        });
    } else if item.kind == VOLUME {
        let claim = &object["spec"]["claimRef"];
        let key = Key::new(text(claim, "/namespace"), text(claim, "/name"));
        needs.push(Need::One(CLAIM, key));
    }
    // A reference may be empty, or hold what no object is called.
    needs.retain(|need| match need {
        Need::One(kind, key) => {
            let is_name = |it: &str| !matches!(it, "" | "." | "..") && !it.contains(['/', '%']);
            is_name(&key.name) && (!kind.is_namespaced() || is_name(&key.namespace))
        }
        _ => true,
    });
    needs
}

/// The kind and the key of an owner, if the server has that kind.
pub fn locate(owner: &Value, namespace: &str, catalog: &Catalog) -> Option<(Kind, Key)> {
    let kind = &catalog
        .by_kind(kinds::group_of(owner), text(owner, "/kind"))?
        .kind;
    let namespace = if kind.is_namespaced() { namespace } else { "" };
    Some((kind.clone(), Key::new(namespace, text(owner, "/name"))))
}

/// What a workload has or would adopt.
fn members(workload: &Item) -> Vec<Need> {
    let object = &workload.json;
    let namespace = workload.namespace();
    let selector = objects::selector(object).and_then(|it| it.to_query().ok());
    let is_of_deployment = objects::controller(object).is_some_and(|it| kinds::is(it, &DEPLOYMENT));
    let Some(selector) = selector.filter(|it| !it.is_empty() && !is_of_deployment) else {
        return Vec::new();
    };
    let mut kinds = vec![POD];
    if workload.kind == DEPLOYMENT {
        kinds.push(REPLICA_SET);
    } else if [STATEFUL_SET, DAEMON_SET].contains(&workload.kind) {
        kinds.push(REVISION);
    }
    let selected = |kind| Need::selected(kind, namespace, selector.clone());
    let mut needs: Vec<_> = kinds.into_iter().map(selected).collect();
    let templates = items(object, "/spec/volumeClaimTemplates");
    if !templates.is_empty() {
        let prefix = |template| format!("{}-{}-", objects::name(template), workload.name());
        let prefixes = templates.iter().map(prefix).collect();
        needs.push(Need::ClaimsOfSet {
            namespace: namespace.into(),
            prefixes,
        });
        needs.extend([Need::all(CLASS, ""), Need::FreeVolumes]);
    }
    needs
}

/// The claims of a pod with this name, or of a template.
fn claims(pod: &Value, namespace: &str, name: Option<&str>) -> Vec<Need> {
    let mut needs = Vec::new();
    for volume in items(pod, "/spec/volumes") {
        if let Some(claim) = volume["persistentVolumeClaim"]["claimName"].as_str() {
            needs.push(Need::One(CLAIM, Key::new(namespace, claim)));
        } else if volume["ephemeral"].is_object() {
            let own = name.map(|pod| format!("{pod}-{}", text(volume, "/name")));
            needs.extend(own.map(|claim| Need::One(CLAIM, Key::new(namespace, claim))));
            needs.extend([Need::all(CLASS, ""), Need::FreeVolumes]);
        }
    }
    needs
}

/// What more an object needs if the command names it.
pub fn of_subject(step: &Step) -> Vec<Need> {
    let subject = step.subject();
    let namespace = subject.namespace();
    let on_node = || {
        Need::Many(
            POD,
            Listing {
                node: subject.name().into(),
                ..Listing::default()
            },
        )
    };
    match step {
        Step::Drain { .. } => Vec::new(),
        Step::Put { .. } if subject.kind == NODE => vec![on_node(), Need::all(DAEMON_SET, "")],
        _ if subject.kind == NODE => vec![on_node()],
        Step::Delete { .. } if subject.kind == SERVICE => vec![Need::One(ENDPOINTS, subject.key())],
        Step::Put { .. } if subject.kind == POD => {
            let labels = objects::labels(&subject.json);
            let pairs = labels
                .entries()
                .iter()
                .map(|(key, value)| (key.to_string(), value.to_string()));
            let labels: Vec<_> = pairs.collect();
            let adopters = |kind| Need::Adopters {
                kind,
                namespace: namespace.into(),
                labels: labels.clone(),
            };
            [
                REPLICA_SET,
                REPLICATION_CONTROLLER,
                STATEFUL_SET,
                DAEMON_SET,
            ]
            .map(adopters)
            .into()
        }
        _ => Vec::new(),
    }
}
