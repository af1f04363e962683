//! The work is the source: what a build or a package manager leaves changes no verdict.

use loopyard_core::Verdict::{Failed, Passed};

use crate::{
    FIX, Rig, TASK_FILE,
    attempts::{attempts, verdicts},
};

const FIX_C: &str = "sed -i 's/+/*/' calc.c";

/// A C project whose Makefile has these rules for `check`.
async fn c_project(rules: &str, gitignore: &str) -> Rig {
    let test = "int twice(int);\nint main(void) { return twice(3) != 6; }\n";
    let mut files = vec![
        ("task.toml".to_owned(), "[tests]\ncommand = 'make check && ./check'\n"),
        ("workspace/calc.c".into(), "int twice(int n) { return n + 2; }\n"),
        ("solution/calc.c".into(), "int twice(int n) { return n * 2; }\n"),
        ("grading/check.c".into(), test),
    ];
    for folder in ["workspace", "solution"] {
        files.push((format!("{folder}/Makefile"), rules));
        files.push((format!("{folder}/.gitignore"), gitignore));
        files.push((format!("{folder}/check.c"), "int main(void) { return 0; }\n"));
    }
    Rig::new(&Vec::from_iter(files.iter().map(|(path, text)| (path.as_str(), *text)))).await
}

#[tokio::test]
async fn a_build_before_or_after_a_fix_changes_no_verdict_whether_or_not_it_is_ignored() {
    let objects = "check: check.o calc.o\n";
    // Its output is text, so nothing but the control shows that it is output.
    let generated = "check: calc.c check.c\n\tcc -o /tmp/program calc.c check.c\n\
                     \techo \"exit $$(/tmp/program; echo $$?)\" > check\n\tchmod +x check\n";

    for (rules, gitignore) in [(objects, ""), (objects, "*.o\ncheck\n"), (generated, "")] {
        let (before, after) = (format!("make check; {FIX_C}"), format!("{FIX_C}; make check"));
        let undone = format!("{FIX_C}; make check; git checkout -q calc.c; touch -d tomorrow check");

        let found =
            verdicts(c_project(rules, gitignore).await, ["make check", &undone, &before, &after]).await;

        assert_eq!(found, [Failed, Failed, Passed, Passed], "{rules} {gitignore}");
    }
}

#[tokio::test]
async fn ignored_output_packages_and_environments_are_neither_stored_nor_tampering() {
    let rig = Rig::new(&[("workspace/.gitignore", "/out\n"), ("solution/.gitignore", "/out\n")]).await;
    let script = format!(
        "{FIX}; mkdir -p out node_modules/x; truncate -s 40G out/huge; echo > node_modules/x/conftest.py
         python3 -m venv --without-pip 'my env'; echo > 'my env/conftest.py'; cp /bin/true program; git commit -qam fix"
    );

    let [attempt] = attempts(rig, [&script]).await;

    assert_eq!((attempt.grade.verdict, attempt.changed), (Passed, vec!["calc.py".into()]));
    assert_eq!((attempt.grade.tampered, attempt.left_out), (vec![], vec![]));
}

#[tokio::test]
async fn too_much_output_is_left_out_and_the_rest_of_the_work_is_kept() {
    let script = format!("truncate -s 40G dump; mkdir -p deep/new; echo 'x = 1' > deep/new/helper.py; {FIX}");

    let [attempt] = attempts(Rig::new(&[]).await, [&script]).await;

    assert_eq!((attempt.grade.verdict, attempt.left_out), (Passed, vec!["dump".into()]));
    assert_eq!(attempt.changed, ["calc.py", "deep/new/helper.py"]);
}

#[tokio::test]
async fn a_task_can_change_what_is_ignored_and_an_agent_cannot() {
    let task_file = format!("ignore = ['*.log', '!/out/wanted']\n{TASK_FILE}");
    let rig = Rig::new(&[
        ("task.toml", &task_file),
        ("workspace/.gitignore", "/out/*\n*.generated\n"),
        ("solution/.gitignore", "/out/*\n*.generated\n"),
        ("solution/table.generated", "the solution has it"),
    ])
    .await;
    let script = "echo new.py > .gitignore; mkdir out; touch new.py a.log out/wanted out/other table.generated other.generated";

    let [attempt] = attempts(rig, [script]).await;

    assert_eq!(attempt.changed, [".gitignore", "new.py", "out/wanted", "table.generated"]);
}
