//! The checked, typed form of a command line.

use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Map, json};
use trimtab_controllers::{features::Wanted, options::Options, registry::Selection};

use super::{
    FlagError, Metrics, Serving, Support, Values, controllers, gates, invalid, require,
    switched_off,
};

/// Everything that the command line says.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// How to reach the API server.
    pub connection: Connection,
    /// The election, unless `--leader-elect=false`.
    pub leader_election: Option<LeaderElection>,
    /// `--controllers`.
    pub selection: Selection,
    /// `--leader-migration-config`, if leader migration is on.
    pub migration_file: Option<PathBuf>,
    /// `--yield-to-other-managers`.
    pub yields_to_others: bool,
    /// `--emulated-version` and `--feature-gates`.
    pub features: Wanted,
    /// `--manage-hostpath-folders`.
    pub manages_host_folders: bool,
    /// `--controller-shutdown-timeout`.
    pub shutdown_timeout: Duration,
    /// `--use-service-account-credentials`.
    pub use_service_account_credentials: bool,
    /// What to log, and how.
    pub logging: Logging,
    /// Which metrics to expose.
    pub metrics: Metrics,
    /// The secure port, unless `--secure-port=0`.
    pub serving: Option<Serving>,
    /// The controllers' own settings.
    pub options: Options,
    /// Lines to log at the start, one for each thing that was asked for and has no effect.
    pub notes: Vec<String>,
    /// The flags by name, a subcommand's own included.
    pub values: Values,
}

/// How to reach the API server.
#[derive(Clone, Debug, PartialEq)]
pub struct Connection {
    /// `--kubeconfig`.
    pub kubeconfig: Option<PathBuf>,
    /// `--master`.
    pub master: Option<String>,
    /// `--kube-api-qps`: above zero, or `None` for no limit.
    pub qps: Option<f32>,
    /// `--kube-api-burst`: at least 1.
    pub burst: u32,
    /// `--kube-api-adaptive`.
    pub adaptive: bool,
}

/// The `--leader-elect-*` flags.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LeaderElection {
    /// The Lease's name.
    pub name: String,
    /// The Lease's namespace.
    pub namespace: String,
    /// How long others wait for a silent leader.
    pub lease_duration: Duration,
    /// How long the leader tries to renew. Less than the lease duration.
    pub renew_deadline: Duration,
    /// The pause between attempts. Less than the renew deadline.
    pub retry_period: Duration,
}

/// What to log, and how.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Logging {
    /// `-v`.
    pub v: u32,
    /// `--logging-format`.
    pub format: LogFormat,
}

/// The shape of a log line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LogFormat {
    /// klog's.
    #[default]
    Text,
    /// One JSON object.
    Json,
}

impl Settings {
    pub(super) fn new(given: Values) -> Result<Self, FlagError> {
        let mut notes = Vec::new();
        let mut selection = selection(&given, &mut notes)?;
        let mut values = switched_off::in_force(&given, &mut selection, &mut notes);
        notes.extend(notes_on_idle_flags(&values));
        for flag in super::all().filter(|flag| flag.support == Support::Honoured) {
            if let Some(value) = values.replace_senseless(flag) {
                notes.push(format!("The value of --{} is taken as {value}", flag.name));
            }
        }
        let features = gates::wanted(&values, &mut notes)?;
        if !matches!(values.text("cloud-provider"), "" | "external") {
            let problem = "must be empty or external: there are no built-in providers";
            return Err(invalid("cloud-provider", problem));
        }
        if !values.is_default("version") {
            notes
                .push("--version with a version has no effect: trimtab reports its own".to_owned());
        }
        Ok(Self {
            connection: connection(&values)?,
            leader_election: leader_election(&values)?,
            selection,
            migration_file: migration_file(&values, &mut notes),
            yields_to_others: values.bool("yield-to-other-managers"),
            features,
            manages_host_folders: values.bool("manage-hostpath-folders"),
            shutdown_timeout: values.duration("controller-shutdown-timeout")?,
            use_service_account_credentials: values.bool("use-service-account-credentials"),
            logging: logging(&values)?,
            metrics: Metrics::new(&values, &mut notes)?,
            serving: Serving::new(&values, &mut notes)?,
            options: controllers::options(&values, &mut notes)?,
            notes,
            values,
        })
    }

    /// The body of `/configz`: the value in force of every flag that is honoured.
    pub fn configz(&self) -> serde_json::Value {
        let shown = super::all().filter(|flag| {
            flag.support == Support::Honoured && !matches!(flag.name, "help" | "version")
        });
        let mut flags: Map<_, _> = shown
            .map(|flag| (flag.name.to_owned(), self.values.json(flag.name)))
            .collect();
        flags.insert("master".to_owned(), json!(self.values.redacted_master()));
        json!({ "trimtab": flags })
    }
}

/// A note for each flag that is given and has no effect.
fn notes_on_idle_flags(values: &Values) -> impl Iterator<Item = String> {
    let given = super::all().filter(|flag| values.is_given(flag.name));
    given.filter_map(|flag| match flag.support {
        Support::NoEffect(reason) => Some(format!("--{} has no effect: {reason}", flag.name)),
        Support::Honoured => None,
    })
}

fn selection(values: &Values, notes: &mut Vec<String>) -> Result<Selection, FlagError> {
    let selection = Selection::parse(values.list("controllers"));
    let selection = selection.map_err(|error| invalid("controllers", error.to_string()))?;
    for (name, reason) in &selection.lacking {
        notes.push(format!("--controllers: {name} has no effect: {reason}"));
    }
    Ok(selection)
}

fn migration_file(values: &Values, notes: &mut Vec<String>) -> Option<PathBuf> {
    let note = match (
        values.bool("enable-leader-migration"),
        values.path("leader-migration-config"),
    ) {
        (false, None) => return None,
        (true, Some(file)) => return Some(file),
        (true, None) => {
            "--enable-leader-migration has no effect: without a file, only cloud controllers migrate"
        }
        (false, Some(_)) => {
            "--leader-migration-config has no effect without --enable-leader-migration"
        }
    };
    notes.push(note.to_owned());
    None
}

fn connection(values: &Values) -> Result<Connection, FlagError> {
    // Zero stands for the defaults of client-go, which are lower than the manager's.
    let qps = match values.float("kube-api-qps") as f32 {
        0.0 => Some(5.0),
        qps if qps > 0.0 && qps < f32::MAX => Some(qps),
        _ => None,
    };
    let burst = match values.int("kube-api-burst") {
        0 => 10,
        ..0 if qps.is_none() => 10,
        _ => values.int_in("kube-api-burst", 0..=i64::MAX)?,
    };
    Ok(Connection {
        kubeconfig: values.path("kubeconfig"),
        master: Some(values.text("master").to_owned()).filter(|master| !master.is_empty()),
        qps,
        burst,
        adaptive: values.bool("kube-api-adaptive"),
    })
}

fn leader_election(values: &Values) -> Result<Option<LeaderElection>, FlagError> {
    if !values.bool("leader-elect") {
        return Ok(None);
    }
    let named = |flag| match values.text(flag) {
        "" => Err(invalid(flag, "must not be empty")),
        name => Ok(name),
    };
    let lock = "leader-elect-resource-lock";
    let lease = "leader-elect-lease-duration";
    let renew = "leader-elect-renew-deadline";
    let retry = "leader-elect-retry-period";
    let election = LeaderElection {
        name: named("leader-elect-resource-name")?.to_owned(),
        namespace: named("leader-elect-resource-namespace")?.to_owned(),
        lease_duration: values.duration(lease)?,
        renew_deadline: values.duration(renew)?,
        retry_period: values.duration(retry)?,
    };
    require(values.text(lock) == "leases", lock, "must be leases")?;
    if election.retry_period.is_zero() {
        return Err(invalid(retry, "must be above zero"));
    }
    if election.lease_duration <= election.renew_deadline {
        return Err(invalid(lease, format!("must be above --{renew}")));
    }
    if election.renew_deadline <= election.retry_period * 6 / 5 {
        return Err(invalid(renew, format!("must be above 1.2 times --{retry}")));
    }
    Ok(Some(election))
}

fn logging(values: &Values) -> Result<Logging, FlagError> {
    let format = match values.text("logging-format") {
        "text" => LogFormat::Text,
        "json" => LogFormat::Json,
        other => {
            return Err(invalid(
                "logging-format",
                format!("{other:?} is not text or json"),
            ));
        }
    };
    Ok(Logging {
        v: values.int_in("v", 0..=i64::MAX)?,
        format,
    })
}
