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

pub async fn validate(admission: Admission<Website>) -> Verdict {
    // An object from before a rule must still be able to change, and to lose its finalizers.
    let known = admission.old.as_ref().map(mistakes).unwrap_or_default();
    let mut errors = mistakes(&admission.object);
    errors.retain(|error| !known.contains(error));
    let verdict = Verdict::from_errors(errors);
    if admission.object.spec.image.ends_with(":latest") {
        return verdict.warn("a rollback cannot undo the tag `latest`");
    }
    verdict
}

fn mistakes(website: &Website) -> Vec<FieldError> {
    let mut errors = Vec::new();
    if let Some(replicas @ (..0 | 101..)) = website.spec.replicas {
        let rule = "must be from 0 to 100";
        errors.push(FieldError::invalid("spec.replicas", replicas, rule));
    }
    errors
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
