//! The subcommands, the top of `--help`, and shell completions.

use clap::{Arg, ArgAction, CommandFactory};
use clap_complete::Shell;
use trimtab_controllers::registry::{DESCRIPTORS, Presence};

use crate::{
    flags::{self, Flag},
    plan,
};

/// A drop-in kube-controller-manager
// The manager and `plan` take upstream's flags, whose rules clap cannot follow. `flags` parses
// those, and `Plan` is here only for the help and the completions.
#[derive(Debug, clap::Parser)]
#[command(name = "trimtab")]
pub enum Command {
    /// Print the writes that the manager would make now, and send none
    Plan,
    Check(crate::check::Args),
    Explain(crate::explain::Args),
    Whatif(crate::whatif::Args),
    #[cfg(feature = "dev")]
    Dev(crate::dev::Args),
    New(crate::new::Args),
    Image(crate::image::Args),
    /// Print a shell's completion script
    Completion {
        /// The shell
        shell: Shell,
    },
}

pub fn help() -> String {
    let mut text = "A drop-in kube-controller-manager.\n\nUsage:\n".to_owned();
    text += "  trimtab [FLAGS]       Run the controllers\n";
    for command in Command::command().get_subcommands() {
        text += &format!(
            "  trimtab {:13} {}\n",
            command.get_name(),
            command.get_about().unwrap_or_default()
        );
    }
    text += &format!("\n{}\nControllers, for --controllers:\n", flags::help(&[]));
    for controller in DESCRIPTORS {
        let alias = if controller.alias.is_empty() {
            String::new()
        } else {
            format!(" or {}", controller.alias)
        };
        let remark = match controller.presence {
            Presence::Default => "",
            Presence::OnRequest => " (only if named)",
            Presence::LeftOut(_) => " (left out)",
        };
        text += &format!("  {}{alias}{remark}\n", controller.name);
    }
    text
}

pub fn completion(shell: Shell) -> String {
    let argument = |flag: &Flag| {
        let action = if flag.kind.needs_value() {
            ArgAction::Set
        } else {
            ArgAction::SetTrue
        };
        Arg::new(flag.name)
            .long(flag.name)
            .short(flag.short)
            .help(flag.help)
            .action(action)
    };
    let manager_flags = || {
        flags::all()
            .filter(|flag| flag.name != "help")
            .map(argument)
    };
    let mut command = Command::command()
        .args(manager_flags())
        .mut_subcommand("plan", |command| {
            command
                .args(plan::FLAGS.iter().map(argument))
                .args(manager_flags())
        });
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "trimtab", &mut script);
    String::from_utf8_lossy(&script).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn completions_know_subcommands_and_the_managers_flags() {
        for shell in [Shell::Bash, Shell::Zsh, Shell::Fish] {
            let script = completion(shell);
            assert!(
                ["explain", "leader-elect-lease-duration", "settle"]
                    .iter()
                    .all(|word| script.contains(word))
            );
        }
    }

    #[test]
    fn help_lists_subcommands_and_controllers() {
        let help = help();
        assert!(help.contains("trimtab explain"));
        assert!(help.contains("  pod-garbage-collector-controller or podgc\n"));
    }
}
