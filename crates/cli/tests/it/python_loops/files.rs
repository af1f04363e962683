//! A loop's file and its keys in a sweep file.

use loopyard_testkit::ModelServer;

use super::{ARM, file_of, printed, with_body, with_file};
use crate::project::{Project, diligent, fields};

const WORK: &str = "trial.agent().work(trial.instruction)";

#[test]
fn a_result_is_reused_only_while_the_loops_file_and_options_are_the_same() {
    let server = ModelServer::start(diligent);
    let project = with_body(&server, &[WORK], "options.n = 1");
    let calls_after_a_run = || {
        project.run("run sweep.toml --new --reuse").expect(0);
        server.calls()
    };
    project.run("run sweep.toml").expect(0);

    assert_eq!(calls_after_a_run(), 2);
    project.0.write("mine.py", file_of(&[WORK, "pass"]));
    assert_eq!(calls_after_a_run(), 4);
    project.set_sweep(&server.url(), "", &format!("{ARM}options.n = 2"));
    assert_eq!(calls_after_a_run(), 6);
}

#[test]
fn the_dependencies_that_a_file_declares_are_installed_for_it_alone() {
    let lines =
        ["import tomli_w", "print(tomli_w.__version__, trial.run('python3 -c \"import tomli_w\"').ok)", WORK];
    let source = format!(
        "\u{feff}# /// script\n# dependencies = [\n#   'tomli-w==1.2.0',\n# ]\n# ///\n{}",
        file_of(&lines)
    );
    let server = ModelServer::start(diligent);
    let project = with_file(&server, &source.replace('\n', "\r\n"), "");

    let row = project.only_row();

    assert_eq!(fields(&row, "success stop_detail"), "true null");
    assert_eq!(printed(&project, &row), "1.2.0 False\n");
}

#[test]
fn a_mistake_in_an_arm_is_refused_with_its_cause() {
    let solo = "[[arms]]\nloop = 'solo'\nagent = 'lab/agent'\n";
    let cases = [
        (ARM.replace("mine", "absent"), "absent.py"),
        (ARM.replace("mine.py", "python"), "Or name a Python file"),
        (ARM.replace("mine", "flawed"), "flawed.py:1"),
        (ARM.replace("mine", "empty"), "this loop has no function `run`"),
        (format!("{ARM}options.day = 2020-01-01"), "the option `day` cannot be"),
        (format!("{ARM}judge = 'lab/controller'"), "`roles.judge` and `options.judge`"),
        (format!("{ARM}roles.Judge = 'lab/controller'"), "`Judge` cannot be a role"),
        (format!("{ARM}roles.agent = 'lab/controller'"), "write `agent = …`"),
        (format!("{ARM}roles.judge = 'nowhere/model'"), "nowhere"),
        (format!("{solo}roles.judge = 'lab/controller'"), "nothing in this arm would call the role `judge`"),
        (format!("{solo}options.n = 3"), "the loop `solo` has no `options`"),
    ];
    let server = ModelServer::start(diligent);
    let project = with_body(&server, &[WORK], "");
    project.0.write("flawed.py", "# /// script\n# dependencies = 'numpy'\n# ///\ndef run(trial): pass");
    project.0.write("empty.py", "def main(trial):\n    trial.run('ls')\n");

    for (arm, expected) in cases {
        project.set_sweep(&server.url(), "", &arm);
        project.run("plan sweep.toml").expect(2).says(expected);
    }
}

#[test]
fn the_loop_that_init_writes_runs_on_a_folders_own_tasks() {
    let server = ModelServer::start(|asked| match asked.tools().len() {
        0 if asked.mentions("+mended") => loopyard_testkit::Say::text("Nothing."),
        _ => diligent(asked),
    });
    let project = Project::new(&server, "", "");

    project.run("init --loop").expect(0).says("loopyard run my_loop.toml");
    let sweep = project
        .0
        .read("my_loop.toml")
        .replace("anthropic/claude-haiku-5-5", "lab/agent")
        .replace("my-loop", "test");
    project.0.write("my_loop.toml", sweep + &crate::project::providers(&server.url()));
    project.run("run my_loop.toml").expect(0);

    let rows: Vec<_> = project.rows("").iter().map(|row| fields(row, "task loop success turns")).collect();
    assert_eq!(rows, ["one solo true 2", "one my_loop.py true 4"]);
}
