//! Whether a pod names a Secret. It is asked so seldom that pods are read live, and their view
//! keeps nothing for it.

use trimtab_api::{DecodeError, wire::Fields};

// Each path is a series of protobuf field numbers.

/// Where a name lies in a container: `envFrom.secretRef` and `env.valueFrom.secretKeyRef`.
const IN_CONTAINER: [&[u32]; 2] = [&[19, 3, 1, 1], &[7, 3, 4, 1, 1]];
/// The containers, init containers and ephemeral containers of a pod.
const CONTAINERS: [&[u32]; 3] = [&[2, 2], &[2, 20], &[2, 34, 1]];
const VOLUME_SOURCES: &[u32] = &[2, 1, 2];
const IN_VOLUME_SOURCE: [&[u32]; 11] = [
    &[6, 1],           // secret
    &[8, 10, 1],       // iscsi
    &[11, 7, 1],       // rbd
    &[12, 3, 1],       // flexVolume
    &[13, 4, 1],       // cinder
    &[14, 5, 1],       // cephfs
    &[18, 1],          // azureFile
    &[25, 3, 1],       // scaleIO
    &[26, 1, 1, 1, 1], // projected
    &[27, 5, 1],       // storageos
    &[28, 5, 1],       // csi
];
const IMAGE_PULL_SECRETS: &[u32] = &[2, 15, 1];

/// Every name of a Secret in a pod that is encoded as protobuf.
pub fn secret_names(pod: &[u8]) -> Result<Vec<&[u8]>, DecodeError> {
    let in_containers = CONTAINERS
        .into_iter()
        .flat_map(|list| IN_CONTAINER.map(|place| [list, place].concat()));
    let in_volumes = IN_VOLUME_SOURCE.map(|place| [VOLUME_SOURCES, place].concat());
    let mut names = Vec::new();
    for path in in_containers
        .chain(in_volumes)
        .chain([IMAGE_PULL_SECRETS.to_vec()])
    {
        collect(pod, &path, &mut names)?;
    }
    Ok(names)
}

fn collect<'a>(
    message: &'a [u8],
    path: &[u32],
    found: &mut Vec<&'a [u8]>,
) -> Result<(), DecodeError> {
    let Some((number, rest)) = path.split_first() else {
        found.push(message);
        return Ok(());
    };
    for field in Fields::new(message) {
        let field = field?;
        if field.number() == *number {
            collect(field.bytes()?, rest, found)?;
        }
    }
    Ok(())
}

#[test]
fn each_place_where_a_pod_names_a_secret_is_found() {
    let (pod, _) = crate::views::fixtures::load("core.v1.Pod");
    let names = secret_names(&pod).unwrap();
    assert_eq!(names.len(), 18);
    assert!(
        names
            .iter()
            .all(|name| [&b"nameValue"[..], b"secretNameValue"].contains(name))
    );
}
