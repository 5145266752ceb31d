//! The kinds of `storage.k8s.io`.

use trimtab_api::{
    DecodeError, Kind, Raw, Str, message, string_enum,
    wire::{Message, Path, Stored},
};
use trimtab_runtime::view::{Editable, Format, Object, View};

use super::{kind, versioned, volume::ReclaimPolicy, volume_source::InlineSpec};

pub const MIGRATED_PLUGINS: &str = "storage.alpha.kubernetes.io/migrated-plugins";
const DEFAULT_CLASS: [&str; 2] = [
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
];

string_enum! {
    pub enum BindingMode { Immediate, WaitForFirstConsumer }
}

message! {
    pub struct StorageClass {
        2 => pub provisioner: Str,
        4 => pub reclaim: ReclaimPolicy,
        5 => pub mount_options: Vec<String>,
        7 => pub binding_mode: BindingMode,
    }

    pub struct CsiDriver {
        2 => pub spec: DriverSpec,
    }

    pub struct DriverSpec {
        1 => pub attach_required: Option<bool>,
        8 => pub selinux_mount: bool,
    }

    /// A VolumeAttachment.
    pub struct Attachment {
        2 => pub spec: AttachmentSpec,
        3 => pub status: AttachmentStatus,
    }

    pub struct AttachmentSpec {
        1 => pub attacher: Str,
        2 => pub source: AttachmentSource,
        3 => pub node: Str,
    }

    pub struct AttachmentSource {
        /// Empty for a volume that is written inside a pod.
        1 => pub volume: Str,
        2 => pub inline: Option<Box<InlineSpec>>,
    }

    pub struct AttachmentStatus {
        1 => pub attached: bool,
        3 => pub attach_error: AttachmentError,
        4 => pub detach_error: AttachmentError,
    }

    pub struct AttachmentError {
        2 => pub message: Str,
    }
}

/// A CSINode, of which only an annotation is read.
#[derive(Debug, Clone)]
pub struct CsiNode;

/// A VolumeAttributesClass.
#[derive(Debug, Clone)]
pub struct AttributesClass {
    kind: &'static Kind,
    stored: Stored,
}

kind!(
    StorageClass,
    cluster,
    "storage.k8s.io/v1",
    "StorageClass",
    "storageclasses"
);
kind!(
    CsiDriver,
    cluster,
    "storage.k8s.io/v1",
    "CSIDriver",
    "csidrivers"
);
kind!(CsiNode, cluster, "storage.k8s.io/v1", "CSINode", "csinodes");
kind!(
    Attachment,
    cluster,
    "storage.k8s.io/v1",
    "VolumeAttachment",
    "volumeattachments"
);
versioned!(
    AttributesClass,
    cluster,
    ["storage.k8s.io/v1", "storage.k8s.io/v1beta1"],
    "VolumeAttributesClass",
    "volumeattributesclasses",
    Protobuf,
    {
        fn keeps_annotation(_: &str) -> bool {
            false
        }

        fn stored(&self) -> Option<&Stored> {
            Some(&self.stored)
        }
    }
);

pub const ATTACHMENT_SPEC: Path<AttachmentSpec> = Path::new("spec", &[2]);

/// Makes views of messages that cover the whole object.
macro_rules! whole_message {
    ($($view:ty),*) => {$(
        impl View for $view {
            const FORMAT: Format = Format::Protobuf;

            fn decode(object: Raw<'_>) -> Result<Self, DecodeError> {
                Message::decode(object.protobuf()?)
            }

            fn keeps_annotation(key: &str) -> bool {
                DEFAULT_CLASS.contains(&key)
            }
        }
    )*};
}
whole_message!(StorageClass, CsiDriver, Attachment);

impl View for CsiNode {
    const FORMAT: Format = Format::Protobuf;

    fn decode(_: Raw<'_>) -> Result<Self, DecodeError> {
        Ok(Self)
    }

    fn keeps_annotation(key: &str) -> bool {
        key == MIGRATED_PLUGINS
    }
}

impl AttributesClass {
    fn decode_as(object: Raw<'_>, kind: &'static Kind) -> Result<Self, DecodeError> {
        let stored = Stored::new(object.protobuf()?)?;
        Ok(Self { kind, stored })
    }
}

impl Editable for AttributesClass {}

pub fn is_default(class: &Object<StorageClass>) -> bool {
    DEFAULT_CLASS.iter().any(|key| {
        class
            .meta
            .annotations()
            .get(key)
            .is_some_and(|value| value == "true")
    })
}
