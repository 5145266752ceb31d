//! Gets a new volume for a claim: from an external provisioner, or as a hostPath folder.

use trimtab_api::{DecodeError, Map, NewMeta, Str, Uid};
use trimtab_runtime::{
    plan::{Create, Plan, Write},
    record::Notice,
    view::Ref,
};

use super::{folders, marks::IN_TREE_FINALIZER};
use crate::{
    options::VolumeBinder,
    storage::{edit::annotate, migration},
    views::{
        storage::StorageClass,
        volume::{
            self, ClaimRef, HOST_PATH, IN_TREE_PREFIX, PROVISIONED_BY, Plugin, ReclaimPolicy,
            Volume,
        },
        volume_claim::{
            BETA_PROVISIONER, BOUND_BY_CONTROLLER, MIGRATED_TO, PROVISIONER, SELECTED_NODE,
            STORAGE, VolumeClaim,
        },
    },
};

const FAILED: &str = "ProvisioningFailed";

/// The name of the volume that is provisioned for a claim.
pub fn volume_name(claim: &Uid) -> Str {
    format!("pvc-{claim}").into()
}

pub fn provision(
    claim: &Ref<VolumeClaim>,
    class: &Ref<StorageClass>,
    options: &VolumeBinder,
    plan: &mut Plan,
) -> Result<(), DecodeError> {
    let plugin = Plugin::parse(&class.provisioner);
    let provisioner = migration::driver(plugin).unwrap_or(class.provisioner.as_str());
    let is_in_tree = provisioner.starts_with(IN_TREE_PREFIX);
    let annotated = claim.meta.annotations().get(PROVISIONER);
    if is_in_tree && plugin != Plugin::HostPath {
        let message = format!("no volume plugin matched name: {provisioner}");
        refuse(claim, class, message, plan);
    } else if is_in_tree && claim.spec.data_source.is_some() {
        let message = format!(
            "plugin {provisioner:?} is not a CSI plugin. Only CSI plugin can provision a claim \
             with a datasource"
        );
        refuse(claim, class, message, plan);
    } else if annotated.is_none_or(|it| it != provisioner) {
        let update = annotate(claim, |all| {
            all.with(PROVISIONER, provisioner)
                .with(BETA_PROVISIONER, provisioner)
                .without(MIGRATED_TO)
        })?;
        plan.write(update.because(format!("no volume fits, so {provisioner} is to make one")));
    } else if is_in_tree {
        provision_host_path(claim, class, options, plan)?;
    } else {
        let message = format!(
            "Waiting for a volume to be created either by the external provisioner \
             '{provisioner}' or manually by the system administrator. If volume creation is \
             delayed, please verify that the provisioner is running and correctly registered."
        );
        plan.notice(Notice::normal(claim, "ExternalProvisioning", message));
        plan.wait(
            format!("the provisioner {provisioner} to make a volume"),
            [(StorageClass::KIND, class.meta.key())],
        );
    }
    Ok(())
}

fn refuse(claim: &Ref<VolumeClaim>, class: &Ref<StorageClass>, message: String, plan: &mut Plan) {
    plan.wait(
        format!("a volume that fits, since none can be provisioned: {message}"),
        [(StorageClass::KIND, class.meta.key())],
    );
    plan.notice(Notice::warning(claim, FAILED, message));
}

fn provision_host_path(
    claim: &Ref<VolumeClaim>,
    class: &Ref<StorageClass>,
    options: &VolumeBinder,
    plan: &mut Plan,
) -> Result<(), DecodeError> {
    let class_name = class.meta.name().as_str();
    let plugin = Plugin::HostPath.as_str();
    if !class.mount_options.is_empty() {
        let message = format!(
            "Mount options are not supported by the provisioner but StorageClass {class_name:?} \
             has mount options [{}]",
            class.mount_options.join(" ")
        );
        refuse(claim, class, message, plan);
        return Ok(());
    }
    if !options.host_path_provisioning {
        let message = format!(
            "Failed to create provisioner: provisioning in volume plugin {plugin:?} is disabled"
        );
        refuse(claim, class, message, plan);
        return Ok(());
    }
    // With the claim's uid for a name, a second try makes no second folder.
    let path = format!("{}/{}", folders::PROVISIONED, claim.meta.uid()).into();
    let made = if claim.spec.volume_mode == "Block" {
        Some(Err(format!(
            "{plugin} does not support block volume provisioning"
        )))
    } else {
        folders::make(&path, options, plan)
    };
    match made {
        None => {}
        Some(Ok(())) => plan.write(create_volume(claim, class, &path)?),
        Some(Err(cause)) => {
            let message =
                format!("Failed to provision volume with StorageClass {class_name:?}: {cause}");
            refuse(claim, class, message, plan);
            let update = annotate(claim, |all| all.without(SELECTED_NODE))?;
            plan.write(update.because("provisioning failed, so the scheduler is to choose again"));
        }
    }
    Ok(())
}

fn create_volume(
    claim: &Ref<VolumeClaim>,
    class: &Ref<StorageClass>,
    path: &Str,
) -> Result<Write, DecodeError> {
    let plugin = Plugin::HostPath.as_str();
    let name = volume_name(claim.meta.uid());
    let is_deleted_later = class.reclaim == ReclaimPolicy::Delete;
    let meta = NewMeta {
        name: name.clone(),
        annotations: Map::from_iter([
            ("kubernetes.io/createdby", "hostpath-dynamic-provisioner"),
            (BOUND_BY_CONTROLLER, "yes"),
            (PROVISIONED_BY, plugin),
        ]),
        finalizers: Vec::from_iter(is_deleted_later.then(|| IN_TREE_FINALIZER.into())),
        ..NewMeta::default()
    };
    let spec = volume::Spec {
        capacity: vec![(STORAGE.into(), claim.requested())],
        access_modes: claim.spec.access_modes.clone(),
        claim: Some(ClaimRef::to(&claim.meta)),
        reclaim: class.reclaim,
        class: class.meta.name().clone(),
        ..volume::Spec::default()
    };
    let fields = HOST_PATH.set(&volume::SPEC.set(&[], &spec)?, path)?;
    let key = claim.meta.key();
    let success = format!("Successfully provisioned volume {name} using {plugin}");
    let failure = format!("Error creating provisioned PV object for claim {key}: ");
    Ok(Create::protobuf(Volume::KIND, meta, fields)
        .because(format!("no volume fits the claim {key}"))
        .on_success(Notice::normal(claim, "ProvisioningSucceeded", success))
        .on_failure(Notice::warning(claim, FAILED, failure)))
}
