//! Reading a task's folder.

use std::{path::Path, process::Command};

use loopyard_core::{Setting, Tree};
use loopyard_testkit::tree;

use crate::{BROKEN, FIXED, Rig, TASK_FILE};

pub(crate) fn git(folder: &Path, script: &str) -> String {
    let script =
        format!("git() {{ command git -c user.name=test -c user.email=test@example.com \"$@\"; }}; {script}");
    let output = Command::new("sh").args(["-ec", &script]).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

async fn start(rig: &Rig) -> Tree {
    rig.runtime.blobs.get_tree([rig.load().await.unwrap().workspace.blob]).await.unwrap()
}

const HISTORY: &str =
    "git init -q; git add .; git commit -qm start; git rev-parse HEAD; sed -i 's/+/*/' calc.py
                       git commit -qam fix; git tag fixed; git reset -q --hard HEAD~";

#[tokio::test]
async fn history_that_holds_the_fix_is_left_out() {
    let rig =
        Rig::new(&[("workspace/__pycache__/calc.pyc", "the fix"), ("workspace/lib/.git", "gitdir: ..")])
            .await;
    git(&rig.folder.join("task/workspace"), HISTORY);

    let paths: Vec<_> = start(&rig).await.iter().map(|(path, _)| path.to_string()).collect();

    assert_eq!(paths, ["calc.py", "lib"]);
}

#[tokio::test]
async fn a_commit_and_a_patch_stand_for_the_workspace_and_the_solution() {
    let rig = Rig::new(&[("../origin/calc.py", BROKEN)]).await;
    let commit = git(&rig.folder.join("origin"), HISTORY);
    rig.remove(&["workspace", "solution"]);
    rig.folder.write("task/solution.patch", git(&rig.folder.join("origin"), "git diff HEAD fixed") + "\n");

    for id in [&commit[..], &commit[..10]] {
        rig.folder
            .write("task/task.toml", format!("[workspace]\ngit = '../origin'\ncommit = '{id}'\n{TASK_FILE}"));
        let solution = rig
            .runtime
            .blobs
            .get_tree([rig.load().await.unwrap().stages[0].solution.unwrap().blob])
            .await
            .unwrap();

        assert_eq!(
            (start(&rig).await, &solution),
            (tree(&[("calc.py", BROKEN)]), &tree(&[("calc.py", FIXED)]))
        );
    }
}

#[tokio::test]
async fn stages_go_in_natural_order_and_a_slice_starts_from_the_solution_before() {
    let rig = Rig::new(&[]).await;
    rig.remove(&["grading", "solution"]);
    for name in ["1.10", "1.9", "1.2"] {
        rig.folder.write(&format!("task/stages/{name}/instruction.md"), name);
        rig.folder.write(&format!("task/stages/{name}/solution/version"), name);
    }

    let task = rig.load().await.unwrap();
    rig.folder.write("task/task.toml", format!("slice = '1.2'\n{TASK_FILE}"));
    let first = rig.load().await.unwrap();

    assert_eq!(
        task.stages.iter().map(|stage| &stage.instruction).collect::<Vec<_>>(),
        ["Mend double.\n\n1.2", "1.9", "1.10"]
    );
    let slice = task.select_stages(Setting::Slice).unwrap();
    assert_eq!(
        (Some(slice.start), slice.earlier.len(), &*slice.stages[0].name),
        (task.stages[1].solution, 2, "1.10")
    );
    assert_eq!(first.select_stages(Setting::Slice).unwrap().start, task.workspace);
}

#[tokio::test]
async fn one_stage_has_a_slice_only_if_it_has_a_folder_for_one() {
    let own = Rig::new(&[("slice/instruction.md", "Only this."), ("slice/workspace/calc.py", "")])
        .await
        .load()
        .await
        .unwrap();

    assert_eq!(own.slice.unwrap().stage.instruction, "Only this.");
    assert_eq!(Rig::new(&[]).await.load().await.unwrap().slice, None);
}

#[tokio::test]
async fn a_bad_task_is_refused_with_its_place_and_a_remedy() {
    for (path, text, expected) in [
        ("task.toml", "[tests]\ncomand = 'x'", "task.toml:2: unknown key `comand`"),
        ("task.toml", "[tests]\ncommand = 'x'\ntimeout = 'soon'", "task.toml:3: invalid value"),
        (
            "task.toml",
            "[tests]\ncommand = 'x'\nprotected = ['../up']",
            "task.toml:3: `../up` is not a plain relative path",
        ),
        (
            "task.toml",
            "[environment]\ncpus = 0\n[tests]\ncommand = 'x'",
            "task.toml:2: `cpus` is out of range",
        ),
        ("task.toml", "slice = 'last'\n[tests]\ncommand = 'x'", "task.toml:1: there is no stage `last`"),
        ("task.toml", "", "task.toml:1: the key `tests` is missing"),
        ("instruction.md", " \n", "instruction.md: the instruction is missing"),
        ("Slices/instruction.md", "x", "Slices: nothing reads a folder of this name"),
        ("solution.patch", "", "solution.patch: there is a solution/ too"),
        ("stages/one/instruction.md", "x", "grading: a task with stages/ does not use this"),
    ] {
        let refusal = Rig::new(&[(path, text)]).await.load().await.unwrap_err();

        assert!(refusal.to_string().contains(expected) && refusal.help.is_some(), "{refusal}");
    }
}
