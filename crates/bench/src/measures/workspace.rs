//! The CPU of a whole trial in a large repository, beside that of copying and removing the repository's folder once.

use std::process::Command;

use loopyard_testkit::output_of;

use crate::{
    figure::{Figure, median},
    model::{Model, Reply},
    project::{Project, SOLO},
    usage,
};

const TRIALS: u32 = 20;
const COPIES: usize = 5;

/// The agent looks at the repository, edits a file and adds one.
const COMMANDS: [&str; 2] = ["cat 0/0.py", "echo 'value = 1' | tee -a 0/0.py 0/new.py"];

pub(crate) fn measure(files: u32) -> Vec<Figure> {
    let model = Model::start(|request| async move {
        COMMANDS.get(request.turn).map_or(Reply::Done, |command| Reply::Run(command.to_string()))
    });
    let project = Project::new(&model, 1);
    project.add_files(files as usize);
    project.folder.write("tasks/0/task.toml", "[tests]\ncommand = 'test -e 0/new.py'\n");

    let mut copy = Command::new("sh");
    copy.args(["-c", "cp -r tasks/0/workspace copy && rm -r copy"]).current_dir(project.folder.path());
    let copying = median((0..COPIES).map(|_| cpu_millis(&mut copy)));

    let run = |trials: u32| {
        project.set_own_sweep(&format!("name = 'of-{trials}'\nrepeats = {trials}\n{SOLO}"));
        let cpu = cpu_millis(&mut project.command("run sweep.toml --sandbox local"));
        let rows = output_of(&mut project.command(&format!("export of-{trials}")));
        assert_eq!(rows.matches(r#""success":true"#).count(), trials as usize, "not all trials passed");
        cpu
    };
    // The first run reads and stores the task, and runs its controls.
    run(1);
    let (few, many) = (run(2), run(2 + TRIALS));
    let trial = (many - few) / f64::from(TRIALS);

    vec![
        Figure::new("CPU of `cp -r` and `rm -r`", copying, "ms"),
        Figure::new("CPU of a whole run with two trials", few, "ms"),
        Figure::new("CPU of each further trial", trial, "ms"),
        Figure::new("That trial's CPU over the copy's", trial / copying, "times").at_most(1.0),
    ]
}

/// The time of a command and of all its descendants.
fn cpu_millis(command: &mut Command) -> f64 {
    let before = usage::cpu_seconds_of_ended_children();
    output_of(command);
    1000.0 * (usage::cpu_seconds_of_ended_children() - before)
}
