//! Reads and writes the Lease, and remembers what it saw.

use std::time::Duration;

use http::Method;
use trimtab_api::{
    NewMeta,
    meta::{ANNOTATIONS, LABELS, METADATA},
};

use super::Elector;
use crate::{
    Result,
    clock::BootInstant,
    election::lease::{LEASES, Lease, SPEC, Spec},
    transport::call::{Call, collection_path, object_path},
    view::{Format, Object, Ref},
};

impl Elector {
    pub(super) async fn store(&mut self, current: Option<&Ref<Lease>>, spec: &Spec) -> Result<()> {
        let key = &self.election.lease;
        let (call, mut object) = match current {
            Some(lease) => (
                Call::write(Method::PUT, object_path(&LEASES, key, "")?),
                lease.stored.to_vec()?,
            ),
            None => {
                let meta = NewMeta {
                    name: key.name.clone(),
                    namespace: key.namespace.clone(),
                    ..NewMeta::default()
                };
                (
                    Call::write(Method::POST, collection_path(&LEASES, &key.namespace)?),
                    METADATA.set(&[], &meta)?,
                )
            }
        };
        for (name, value) in &self.election.annotations {
            let annotations = ANNOTATIONS
                .get(&object)?
                .with(name.as_str(), value.as_str());
            object = ANNOTATIONS.set(&object, &annotations)?;
        }
        if let Some((name, value)) = &self.group_label {
            let labels = LABELS.get(&object)?.with(name.as_str(), value.as_str());
            object = LABELS.set(&object, &labels)?;
        }
        self.send(call.protobuf(&LEASES, &SPEC.merge(&object, spec)?))
            .await
            .map(drop)
    }

    pub(super) async fn fetch(&mut self) -> Result<Option<Ref<Lease>>> {
        let call = Call::get(object_path(&LEASES, &self.election.lease, "")?);
        match self.send(call).await {
            Ok(lease) => Ok(Some(lease)),
            Err(error) if error.is_absence_of(&self.election.lease) => Ok(None),
            Err(error) => Err(error),
        }
    }

    async fn send(&mut self, mut call: Call) -> Result<Ref<Lease>> {
        // Short enough for a second attempt, on a new connection, within one deadline.
        call.deadline = (self.election.renew_deadline / 2).max(Duration::from_secs(1));
        let reply = self.session.fetch(&call.accept(Format::Protobuf)).await?;
        let lease = Object::<Lease>::decode(reply.object()?)?;
        let first_seen = match &self.observed {
            Some((known, seen)) if known.spec == lease.spec => *seen,
            _ => BootInstant::now(),
        };
        let before = self.observed.replace((lease.clone(), first_seen));
        let was_renewed = before.is_some_and(|(known, _)| known.spec.renewed != lease.spec.renewed);
        if was_renewed && lease.spec.holder() != self.election.identity {
            // A holder with a shorter duration does not end an earlier one's time.
            let earlier = self.rival_expiry;
            self.rival_expiry = self.expiry().and_then(|new| earlier.max(Some(new)));
        }
        Ok(lease)
    }
}
