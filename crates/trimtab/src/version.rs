//! How the program names itself.

/// The newest release of kube-controller-manager that trimtab stands in for.
pub const KUBERNETES: &str = "v1.37.0";
/// The name of the program that it stands in for.
pub const COMPONENT: &str = "kube-controller-manager";
pub const TRIMTAB: &str = env!("CARGO_PKG_VERSION");

/// [`KUBERNETES`] as a plain version, as in `1.37.0`.
pub fn binary() -> &'static str {
    KUBERNETES.trim_start_matches('v')
}

/// The API server takes the name of the field manager from the first word. With upstream's name
/// there, no field changes its owner when trimtab takes over.
pub fn user_agent() -> String {
    let os = std::env::consts::OS;
    format!("{COMPONENT}/{KUBERNETES} ({os}) trimtab/{TRIMTAB}")
}
