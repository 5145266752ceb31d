//! Defaulting, validation and conversion.

use trimtab_runtime::{
    Failure,
    webhook::{Admission, Conversion, FieldError, Verdict, Webhooks},
};

use super::api::{Website, WebsiteSpec, v1alpha1};

pub fn all() -> Webhooks {
    Webhooks::new()
        .defaulting(default)
        .validating(validate)
        .converting(Conversion::new().version(upgrade, downgrade))
}

async fn default(admission: Admission<Website>) -> Result<Website, Failure> {
    let mut website = admission.object;
    website.spec.replicas.get_or_insert(1);
    Ok(website)
}

async fn validate(admission: Admission<Website>) -> Verdict {
    let spec = &admission.object.spec;
    match spec.replicas {
        Some(replicas @ (..0 | 101..)) => {
            let error = FieldError::invalid("spec.replicas", replicas, "must be from 0 to 100");
            Verdict::from_errors([error])
        }
        _ if spec.image.ends_with(":latest") => {
            Verdict::allow().warn("a rollback cannot undo the tag `latest`")
        }
        _ => Verdict::allow(),
    }
}

fn upgrade(old: v1alpha1::Website) -> Result<Website, Failure> {
    let spec = WebsiteSpec {
        image: old.spec.container,
        replicas: old.spec.size,
        rollback_to: old.spec.undo,
    };
    Ok(Website {
        metadata: old.metadata,
        spec,
        status: old.status,
    })
}

fn downgrade(new: Website) -> Result<v1alpha1::Website, Failure> {
    let spec = v1alpha1::WebsiteSpec {
        container: new.spec.image,
        size: new.spec.replicas,
        undo: new.spec.rollback_to,
    };
    Ok(v1alpha1::Website {
        metadata: new.metadata,
        spec,
        status: new.status,
    })
}
