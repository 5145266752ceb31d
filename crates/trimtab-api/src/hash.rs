//! The hashes in the names of ReplicaSets and ControllerRevisions.

const OFFSET: u32 = 0x811c_9dc5;
const PRIME: u32 = 0x0100_0193;

/// The 32-bit FNV-1 hash.
pub fn fnv1<'a>(bytes: impl IntoIterator<Item = &'a u8>) -> u32 {
    bytes.into_iter().fold(OFFSET, |sum, byte| {
        sum.wrapping_mul(PRIME) ^ u32::from(*byte)
    })
}

/// The 32-bit FNV-1a hash.
pub fn fnv1a<'a>(bytes: impl IntoIterator<Item = &'a u8>) -> u32 {
    bytes.into_iter().fold(OFFSET, |sum, byte| {
        (sum ^ u32::from(*byte)).wrapping_mul(PRIME)
    })
}

/// The decimal digits of `sum` as Kubernetes' `SafeEncodeString` spells them, in letters that form
/// no words.
pub fn safe_encode(sum: u32) -> String {
    sum.to_string()
        .bytes()
        .map(|digit| char::from(b"456789bcdf"[usize::from(digit - b'0')]))
        .collect()
}

/// A `pod-template-hash` in upstream's form. Upstream hashes a dump of its Go structs, so the
/// values differ from its own.
pub fn template_hash(bytes: &[u8], collision_count: Option<i32>) -> String {
    // Upstream puts 32 bits into a buffer of 64.
    let count = collision_count.map(|count| u64::from(count.cast_unsigned()).to_le_bytes());
    safe_encode(fnv1a(bytes.iter().chain(count.iter().flatten())))
}

/// Upstream's hash of a ControllerRevision's data. For a StatefulSet without a collision count, it
/// passes `Some(0)`.
pub fn revision_hash(data: &[u8], collision_count: Option<i32>) -> String {
    let count = collision_count
        .map(|count| count.to_string())
        .unwrap_or_default();
    safe_encode(fnv1(data.iter().chain(count.as_bytes())))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn sums_are_the_published_test_vectors() {
        assert_eq!(
            [fnv1(b""), fnv1(b"a"), fnv1(b"foobar")],
            [0x811c_9dc5, 0x050c_5d7e, 0x31f0_b262]
        );
        assert_eq!([fnv1a(b"a"), fnv1a(b"foobar")], [0xe40c_292c, 0xbf9c_f968]);
        assert_eq!(safe_encode(1_234_567_890), "56789bcdf4");
    }

    #[test]
    fn collision_counts_are_appended_as_go_does() {
        assert_eq!(template_hash(b"foobar", None), "7658c79c64");
        assert_eq!(
            template_hash(b"x", Some(1)),
            template_hash(b"x\x01\0\0\0\0\0\0\0", None)
        );
        assert_eq!(revision_hash(b"foobar", None), "d7cd9cdf4");
        assert_eq!(revision_hash(b"x", Some(0)), revision_hash(b"x0", None));
    }

    #[test]
    fn a_revision_is_named_as_kube_controller_manager_1_34_3_named_it() {
        let data = serde_json::json!({"spec": {"template": {
            "$patch": "replace",
            "metadata": {"labels": {"a": "b"}, "annotations": {"x": "<é>&\u{2028}\u{8}\u{7f}"}},
            "spec": {
                "containers": [{
                    "name": "c", "image": "i", "imagePullPolicy": "Always", "resources": {},
                    "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File",
                }],
                "dnsPolicy": "ClusterFirst", "restartPolicy": "Always", "schedulerName": "default-scheduler",
                "securityContext": {}, "terminationGracePeriodSeconds": 9_007_199_254_740_993_i64,
            },
        }}});
        assert_eq!(
            revision_hash(&crate::gojson::to_vec(&data), Some(0)),
            "66b5869598"
        );
    }

    proptest! {
        #[test]
        fn a_hash_fits_in_a_name(bytes: Vec<u8>, count: Option<i32>) {
            for hash in [template_hash(&bytes, count), revision_hash(&bytes, count)] {
                prop_assert!((1..=10).contains(&hash.len()) && hash.bytes().all(|b| b.is_ascii_alphanumeric()));
            }
        }
    }
}
