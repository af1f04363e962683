//! The clean-room copy of a real project, under real pytest.

use std::{path::Path, process::Command};

use loopyard_testkit::{Folder, output_of};

use crate::project::Project;

fn pytest_summary(folder: &Path) -> String {
    let said = output_of(
        Command::new("/usr/bin/python3").args(["-B", "-m", "pytest", "-q", "tests"]).current_dir(folder),
    );
    said.lines().last().unwrap().split(" in ").next().unwrap().to_owned()
}

#[test]
fn sqlparse_passes_its_tests_without_a_comment_or_a_docstring() {
    let recipe = include_str!("../../../../../examples/pypi/recipes/sqlparse.toml");
    let project = Project(Folder::with(&[("sqlparse.toml", recipe)]));
    project.run("task mine recipe sqlparse.toml").expect(0);
    let stage = project.0.join("tasks/sqlparse/stages/0.5.2");
    let source = loopyard_formats::read_tree(&stage.join("solution")).unwrap();
    let tests = loopyard_formats::read_tree(&stage.join("grading")).unwrap();

    let clean_room = loopyard_audit::Project::survey(&source, None).clean_room();

    for (name, tree) in [("original", &source), ("copy", &clean_room)] {
        for (path, bytes) in
            tree.iter().chain(tests.iter()).filter_map(|(path, node)| Some((path, node.content()?)))
        {
            project.0.write(&format!("{name}/{path}"), bytes);
        }
    }
    let summary = pytest_summary(&project.0.join("copy"));
    assert!(summary.starts_with("46") && summary == pytest_summary(&project.0.join("original")), "{summary}");

    // Python's own parser is the witness.
    output_of(
        Command::new("/usr/bin/python3")
            .args(["-c", include_str!("clean_room.py")])
            .current_dir(project.0.path()),
    );
}
