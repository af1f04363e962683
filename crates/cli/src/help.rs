//! Lays out `--help`: the commands in groups, and the rare flags out of the way.

use clap::{Arg, Command};

const GROUPS: [(&str, &[&str]); 8] = [
    ("Get started", &["init", "datasets", "plan", "run", "doctor"]),
    (
        "Read results",
        &["list", "report", "trials", "show", "view", "compare", "correlate", "export", "import"],
    ),
    ("Check for cheating", &["search", "scan", "rule"]),
    ("Control a sweep", &["watch", "pause", "resume", "cancel", "retry", "regrade", "review", "delete"]),
    ("Write tasks and sweeps", &["task", "prompts", "schema"]),
    ("Studies", &["audit", "fork", "questions", "rehearse"]),
    ("Run a server", &["serve", "worker", "schedule", "gc"]),
    ("Other", &["completions"]),
];

const AFTER_HELP: &str = "\
To begin:  loopyard init demo && loopyard run demo/sweep.toml

A sweep runs every arm (a model and the loop that drives it) on every task. Each run is a trial.
SWEEP is an id, an id prefix, or a name (the latest sweep with that name).
`loopyard COMMAND --help` describes one command.

Exit status:
  0  Done, whatever the scores
  1  An unexpected failure
  2  Bad input: nothing was run
  3  Some trials have no verdict
  4  A regression";

/// Commands that touch no sweep. Their help has none of the global flags.
const OFFLINE: [&str; 4] = ["init", "prompts", "schema", "completions"];

/// Commands for operators. Their help has all the global flags.
const FOR_OPERATORS: [&str; 4] = ["serve", "worker", "gc", "doctor"];

/// The global flags that the other commands' help has.
const EVERYDAY_FLAGS: [&str; 2] = ["home", "server"];

pub(crate) fn arrange(command: Command) -> Command {
    let hidden: Vec<_> = command.get_arguments().map(|flag| flag.clone().hide(true)).collect();
    let is_rare = |flag: &&Arg| !EVERYDAY_FLAGS.contains(&flag.get_id().as_str());

    let template = format!(
        "{{about-with-newline}}\n{{usage-heading}} {{usage}}\n{}\nFlags of every command:\n{{options}}{{after-help}}",
        command_list(&command)
    );
    command.help_template(template).after_help(AFTER_HELP).mut_subcommands(|subcommand| {
        match subcommand.get_name() {
            name if OFFLINE.contains(&name) => subcommand.args(&hidden),
            name if FOR_OPERATORS.contains(&name) => subcommand,
            _ => subcommand.args(hidden.iter().filter(is_rare)),
        }
    })
}

fn command_list(command: &Command) -> String {
    let mut list = String::new();
    for (title, names) in GROUPS {
        list += &format!("\n{title}:\n");
        for subcommand in names.iter().filter_map(|name| command.find_subcommand(name)) {
            let about = subcommand.get_about().cloned().unwrap_or_default();
            list += &format!("  {:<13}{about}\n", subcommand.get_name());
        }
    }
    list
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn every_command_is_in_exactly_one_group() {
        let command = crate::args::Arguments::command();
        let mut defined: Vec<_> = command.get_subcommands().map(Command::get_name).collect();
        let mut grouped: Vec<_> = GROUPS.iter().flat_map(|(_, names)| *names).copied().collect();

        defined.sort_unstable();
        grouped.sort_unstable();
        assert_eq!(grouped, defined);
    }
}
