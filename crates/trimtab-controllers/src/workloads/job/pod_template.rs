//! The pods that a Job creates.

use trimtab_api::{Blob, NewMeta, Owner, Str, message, wire::Message};
use trimtab_runtime::{
    plan::Create,
    view::{Object, Ref},
};

use super::{TRACKING, pod_state::annotated_number, policy};
use crate::{
    views::{
        job::{Action, Job},
        pod::{COMPLETION_INDEX, IGNORED_INDEX_FAILURES, INDEX_FAILURES, Pod},
        template::Template,
    },
    workloads::templates::{self, with_spec_fields},
};

const INDEX_VARIABLE: &str = "JOB_COMPLETION_INDEX";
/// The server cuts a longer `generateName`, which would lose the index at its end.
const MAX_PREFIX_LENGTH: usize = 58;

message! {
    /// The parts of a pod's spec that its index changes.
    struct Indexed {
        2 => containers: Vec<Blob>,
        16 => hostname: Str,
        20 => init_containers: Vec<Blob>,
    }

    struct Environment {
        7 => variables: Vec<Variable>,
    }

    struct Variable {
        1 => name: Str,
        3 => from: Origin,
    }

    struct Origin {
        1 => field: FieldReference,
    }

    struct FieldReference {
        2 => path: Str,
    }
}

/// The metadata that all of the Job's pods have.
pub(super) fn meta(job: &Object<Job>) -> NewMeta {
    let owner = Owner::controlling(&Job::KIND, &job.meta);
    let mut meta = job.spec.template.pod_meta(job.meta.namespace(), owner);
    if !meta.finalizers.iter().any(|name| name == TRACKING) {
        meta.finalizers.push(TRACKING.into());
    }
    meta
}

/// The pod of one index. `predecessor` is the failed pod that it replaces.
pub(super) fn indexed(
    job: &Object<Job>,
    mut meta: NewMeta,
    index: i32,
    predecessor: Option<&Ref<Pod>>,
) -> Create {
    let name = job.meta.name().clone();
    let suffix = format!("-{index}-");
    let kept = name.floor_char_boundary(MAX_PREFIX_LENGTH - suffix.len());
    meta.generate_name = format!("{}{suffix}", &name[..kept]).into();
    meta.labels = meta.labels.with(COMPLETION_INDEX, index.to_string());
    meta.annotations = meta.annotations.with(COMPLETION_INDEX, index.to_string());
    if job.spec.backoff_limit_per_index.is_some() {
        annotate_failures(job, &mut meta, predecessor);
    }
    let fields = move |template: &Template| {
        with_spec_fields(template, |own: Indexed| Indexed {
            containers: own.containers.iter().map(with_index_variable).collect(),
            init_containers: own
                .init_containers
                .iter()
                .map(with_index_variable)
                .collect(),
            hostname: format!("{name}-{index}").into(),
        })
    };
    templates::pod(&job.spec.template, meta, fields).slot(index.to_string())
}

/// An index's failure counts live only in its latest pod, so each pod takes them over from its
/// predecessor.
fn annotate_failures(job: &Job, meta: &mut NewMeta, predecessor: Option<&Ref<Pod>>) {
    let mut counted = 0;
    let mut ignored = 0;
    if let Some(pod) = predecessor {
        counted = annotated_number(pod, INDEX_FAILURES).unwrap_or(0);
        ignored = annotated_number(pod, IGNORED_INDEX_FAILURES).unwrap_or(0);
        if policy::action(job, pod) == Action::Ignore {
            ignored = ignored.saturating_add(1);
        } else {
            counted = counted.saturating_add(1);
        }
    }
    meta.annotations = meta.annotations.with(INDEX_FAILURES, counted.to_string());
    if ignored > 0 {
        meta.annotations = meta
            .annotations
            .with(IGNORED_INDEX_FAILURES, ignored.to_string());
    }
}

fn with_index_variable(container: &Blob) -> Blob {
    if let Ok(own) = Environment::decode(container)
        && own
            .variables
            .iter()
            .any(|variable| variable.name == INDEX_VARIABLE)
    {
        return container.clone();
    }
    let field = FieldReference {
        path: format!("metadata.labels['{COMPLETION_INDEX}']").into(),
    };
    let added = Environment {
        variables: vec![Variable {
            name: INDEX_VARIABLE.into(),
            from: Origin { field },
        }],
    };
    // Concatenated protobuf appends to a list.
    Blob::new(&[container, &added.encode()[..]].concat())
}
