//! Snapshots of what a newcomer reads: the help, the first report, and the commonest errors.

use loopyard_testkit::{Folder, ModelServer};

use crate::project::{Project, SOLO, diligent};

/// A terminal's usual height.
const SCREEN_LINES: usize = 24;

/// What each command printed, under its line, with all that differs from run to run replaced.
fn transcript(project: &Project, lines: &[&str]) -> String {
    let mut text = String::new();
    for line in lines {
        let ran = project.run(line);
        text += &format!("$ loopyard {line}\n{}{}[exit {}]\n\n", ran.err, ran.out, ran.status);
    }
    for sweep in project.run("list --json").json().as_array().unwrap() {
        text = text.replace(sweep["sweep"].as_str().unwrap(), "0123456789ab");
    }
    text
}

#[test]
fn the_help_has_the_commands_in_groups_and_keeps_rare_flags_out_of_the_way() {
    let project = Project(Folder::with(&[]));
    let help = |line: &str| {
        let output =
            project.command(line).env_remove("LOOPYARD_HOME").env_remove("COLUMNS").output().unwrap();
        String::from_utf8(output.stdout).unwrap()
    };

    insta::assert_snapshot!("help", help("--help"));
    insta::assert_snapshot!("help_of_run", help("run --help"));
    assert!(!help("task check --help").contains("--redis") && help("serve --help").contains("--redis"));
}

#[test]
fn the_first_report_fits_on_a_screen_and_says_what_ssr_is() {
    let project = Project(Folder::with(&[]));
    project.run("init demo").expect(0);

    let first = project.run("run demo/sweep.toml").expect(0).says("SSR is the strict success rate").out;

    assert!(first.lines().count() <= SCREEN_LINES, "{first}");
    insta::assert_snapshot!("reports", transcript(&project, &["report starter", "report starter --full"]));
}

#[test]
fn a_common_mistake_gets_its_cause_and_its_remedy() {
    let server = ModelServer::start(diligent);
    let project = Project::new(&server, "", SOLO);
    project.run("run sweep.toml").expect(0);
    for (file, text) in [
        ("key.toml", "tasks = ['tasks/*']\nrepeets = 3\n"),
        ("loop.toml", "tasks = ['tasks/*']\n[[arms]]\nloop = 'sollo'\n"),
        ("model.toml", "tasks = ['tasks/*']\n[[arms]]\nloop = 'solo'\n"),
        ("tasks.toml", "tasks = ['task/*']\n[[arms]]\nloop = 'idle'\n"),
    ] {
        project.0.write(file, text);
    }

    let lines = [
        "run missing.toml",
        "plan key.toml",
        "plan loop.toml",
        "plan model.toml",
        "plan tasks.toml",
        "report tset",
        "report test --arm nobody",
        "show test",
        "delete test",
    ];
    insta::assert_snapshot!("mistakes", transcript(&project, &lines));
}
