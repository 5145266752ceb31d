//! A volume of each in-tree plugin that is attached, with what upstream makes of it.

use super::{attach::attachment_of, *};

/// A volume as a PersistentVolume, and a second one inside a pod.
pub struct Sample {
    /// The name of its claim and of its pods.
    pub name: &'static str,
    field: &'static str,
    /// Its source, in which `ID` stands for a word that tells the two volumes apart.
    source: Value,
    /// The CSI driver, if it has one.
    driver: Option<&'static str>,
    /// Its CSI handle, or else its whole name in a node's status.
    handle: String,
    /// The rest of its `inlineVolumeSpec`: the access mode, and the fields of `csi`.
    inline: (&'static str, Value),
}

/// A volume that is expected on a node.
pub struct Expected {
    pub name: String,
    /// The target and the spec of its VolumeAttachment.
    pub attachment: Option<(String, Value)>,
}

#[rustfmt::skip]
pub fn samples(t: &Test) -> Vec<Sample> {
    let once = "ReadWriteOnce";
    let sample = |name, field, source, driver, handle: &str, inline| Sample {
        name, field, source, driver, handle: handle.into(), inline,
    };
    vec![
        sample("aws", "awsElasticBlockStore",
            json!({"volumeID": "aws://us-east-1a/vol-ID", "fsType": "xfs", "readOnly": true}),
            Some("ebs.csi.aws.com"), "vol-ID",
            (once, json!({"fsType": "xfs", "readOnly": true,
                "volumeAttributes": {"partition": "0"}}))),
        sample("gce", "gcePersistentDisk",
            json!({"pdName": "ID", "readOnly": true}),
            Some("pd.csi.storage.gke.io"), "projects/UNSPECIFIED/zones/UNSPECIFIED/disks/ID",
            ("ReadOnlyMany", json!({"readOnly": true, "volumeAttributes": {"partition": ""}}))),
        sample("azure-disk", "azureDisk",
            json!({"diskName": "d", "diskURI": "/subscriptions/s/disks/ID", "kind": "Managed"}),
            Some("disk.csi.azure.com"), "/subscriptions/s/disks/ID",
            (once, json!({"fsType": "ext4", "volumeAttributes":
                {"cachingmode": "ReadWrite", "fstype": "ext4", "kind": "Managed"}}))),
        sample("azure-file", "azureFile",
            json!({"secretName": "azure-storage-account-a-secret", "shareName": "ID"}),
            Some("file.csi.azure.com"), &format!("#a#ID#NAME#{}", t.namespace),
            ("ReadWriteMany", json!({"volumeAttributes": {"sharename": "inline"},
                "nodeStageSecretRef":
                    {"name": "azure-storage-account-a-secret", "namespace": t.namespace}}))),
        sample("cinder", "cinder",
            json!({"volumeID": "ID", "fsType": "xfs", "readOnly": true}),
            Some("cinder.csi.openstack.org"), "ID",
            (once, json!({"fsType": "xfs", "readOnly": true}))),
        sample("vsphere", "vsphereVolume",
            json!({"volumePath": "[store] ID.vmdk", "fsType": "xfs"}),
            Some("csi.vsphere.vmware.com"), "[store] ID.vmdk",
            (once, json!({"fsType": "xfs"}))),
        sample("portworx", "portworxVolume",
            json!({"volumeID": "ID", "fsType": "xfs", "readOnly": true}),
            Some("pxd.portworx.com"), "ID",
            ("ReadOnlyMany", json!({"fsType": "xfs"}))),
        sample("iscsi", "iscsi",
            json!({"targetPortal": "iscsi.invalid", "iqn": "iqn.2020-01.invalid:ID", "lun": 3}),
            None, "kubernetes.io/iscsi/iscsi.invalid:iqn.2020-01.invalid:ID:3",
            Default::default()),
        sample("fc-targets", "fc",
            json!({"targetWWNs": ["ID", "second"], "lun": 0}),
            None, "kubernetes.io/fc/[ID second]:0",
            Default::default()),
        sample("fc-wwids", "fc",
            json!({"wwids": ["ID", "second"]}),
            None, "kubernetes.io/fc/[ID second]",
            Default::default()),
    ]
}

impl Sample {
    fn source(&self, id: &str) -> Value {
        // Keys such as `volumeID` end in the same letters.
        let text = self.source.to_string().replace("volumeID", "volume_id");
        let text = text.replace("ID", id).replace("volume_id", "volumeID");
        let source: Value = serde_json::from_str(&text).expect("it is JSON");
        json!({self.field: source})
    }

    /// Makes a pod on `node` that has the claim and the inline volume.
    pub fn create(&self, t: &Test, node: &str) {
        let spec = self.source("stored");
        let volume = volume(t, self.name, "1Gi").with(json!({"spec": {"nfs": null}}));
        bound(t, self.name, volume.with(json!({"spec": spec})));
        let volumes = json!([
            {"name": "data", "persistentVolumeClaim": {"claimName": self.name}},
            self.source("inline").with(json!({"name": "own"})),
        ]);
        let spec = json!({"spec": {"nodeName": node, "volumes": volumes}});
        t.create(pod(self.name, self.name).with(spec));
    }

    /// The PersistentVolume, and the inline volume.
    pub fn expected(&self, t: &Test, node: &str) -> [Expected; 2] {
        let stored = t.unique(self.name);
        [("stored", &*stored), ("inline", "own")].map(|(id, name)| {
            let handle = self.handle.replace("ID", id).replace("NAME", name);
            let Some(driver) = self.driver else {
                return Expected {
                    name: handle,
                    attachment: None,
                };
            };
            let (access_mode, csi) = self.inline.clone();
            let source = match id {
                "stored" => json!({"persistentVolumeName": name}),
                _ => json!({"inlineVolumeSpec": {
                    "accessModes": [access_mode],
                    "volumeMode": "Filesystem",
                    "csi": csi.with(json!({"driver": driver, "volumeHandle": handle})),
                }}),
            };
            let spec = json!({"attacher": driver, "nodeName": node, "source": source});
            Expected {
                name: format!("kubernetes.io/csi/{driver}^{handle}"),
                attachment: Some((attachment_of(driver, &handle, node), spec)),
            }
        })
    }
}
