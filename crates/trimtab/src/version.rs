//! How the program names itself.

/// The newest release of kube-controller-manager that trimtab stands in for.
pub const KUBERNETES: &str = "v1.37.0";
pub const TRIMTAB: &str = env!("CARGO_PKG_VERSION");

/// The API server takes the name of the field manager from the first word. With upstream's name
/// there, no field changes its owner when trimtab takes over.
pub fn user_agent() -> String {
    let os = std::env::consts::OS;
    format!("kube-controller-manager/{KUBERNETES} ({os}) trimtab/{TRIMTAB}")
}
