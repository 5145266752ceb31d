//! Objects for table tests of planners.

use trimtab_api::{
    Map, Meta, NewMeta, Raw, Str, Time, Uid,
    meta::METADATA,
    wire::{self, Path},
};
use trimtab_runtime::{
    internal::LiveExt,
    plan::{Live, Plan},
    view::{Object, Ref, View},
};

use crate::{
    conditions::ConditionStatus,
    views::{
        pod::{Phase, Pod},
        template::Template,
    },
};

pub const NOW: Time = Time::from_unix(1_800_000_000);
pub const UID: Path<Uid> = Path::new("", &[1, 5]);
pub const GENERATION: Path<i64> = Path::new("", &[1, 7]);
pub const CREATED: Path<Option<Time>> = Path::new("", &[1, 8]);
pub const DELETED: Path<Option<Time>> = Path::new("", &[1, 9]);
/// A field of the spec that no kind has.
pub const UNKNOWN_FIELD: Path<i32> = Path::new("", &[2, 99]);

/// A protobuf object under construction.
#[derive(Clone)]
pub struct TestObject(pub Vec<u8>);

impl TestObject {
    /// An object in the namespace `test` with the label `app=web`, an hour old, whose uid is its
    /// name.
    pub fn new(name: &str) -> Self {
        let meta = NewMeta {
            name: name.into(),
            namespace: "test".into(),
            labels: labels(),
            ..NewMeta::default()
        };
        Self(Vec::new())
            .with(METADATA, meta)
            .with(UID, name.into())
            .with(GENERATION, 1)
            .with(CREATED, Some(NOW.plus_seconds(-3600)))
    }

    pub fn with<T: wire::Wire>(self, path: Path<T>, value: T) -> Self {
        Self(path.set(&self.0, &value).expect("valid protobuf"))
    }

    pub fn owned_by(self, kind: &trimtab_api::Kind, owner: &Meta) -> Self {
        self.with(
            trimtab_api::meta::OWNERS,
            vec![trimtab_api::Owner::controlling(kind, owner)].into(),
        )
    }

    pub fn meta(&self) -> Meta {
        Meta::decode(Raw::Protobuf(&self.0), |_| true).expect("valid metadata")
    }

    pub fn view<V: View>(&self) -> Ref<V> {
        Object::decode(Raw::Protobuf(&self.0)).expect("the view decodes")
    }

    /// The view of the object as it comes in one of several API versions.
    pub fn view_as<V: View>(&self, kind: &trimtab_api::Kind) -> Ref<V> {
        let live = Live::new(Raw::Protobuf(&self.0)).expect("valid metadata");
        live.view_as(kind).expect("the view decodes")
    }

    /// A pod that has run and been ready on the node `a` for an hour, but for what `change` makes
    /// of it.
    pub fn pod(&self, change: impl FnOnce(&mut Pod)) -> Ref<Pod> {
        let ready_changed = Some(NOW.plus_seconds(-3600));
        let mut pod = Pod {
            node: "a".into(),
            phase: Phase::Running,
            ready: ConditionStatus::True,
            ready_changed,
            ..Pod::default()
        };
        change(&mut pod);
        Object::new(self.meta(), pod)
    }
}

pub fn labels() -> Map {
    Map::from_iter([("app", "web")])
}

/// A template with the label `app=web` and one container.
pub fn template(image: &str) -> Template {
    let first_image = Path::<Str>::new("", &[2, 2, 2]);
    let template = TestObject(Vec::new())
        .with(trimtab_api::meta::LABELS, labels())
        .with(first_image, image.into());
    Template::decode(&template.0).expect("a valid template")
}

/// Each write as its verb and the name, or else the slot, of its object.
pub fn writes_of(plan: &Plan) -> Vec<String> {
    let outcomes = plan.writes().into_iter().map(|write| write.outcome(Ok(())));
    let lines = outcomes.map(|it| format!("{} {}{}", it.verb.as_str(), it.key.name, it.slot));
    lines.map(|line| line.trim_end().into()).collect()
}

/// The reasons of the plan's Warnings.
pub fn warnings(plan: &Plan) -> Vec<&str> {
    plan.notices()
        .iter()
        .filter(|notice| notice.warning)
        .map(|notice| notice.reason.as_str())
        .collect()
}

/// The follow-up of a plan whose first write was refused with this message.
pub fn after_refusal(plan: &Plan, message: &str) -> Plan {
    let refusal = trimtab_api::status::Status::new(403, "Forbidden", message);
    Plan::at(plan.now()).following(vec![plan.writes()[0].outcome(Err(refusal.into()))])
}
