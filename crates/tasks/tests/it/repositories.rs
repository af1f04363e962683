//! A workspace works as a repository, with the programs that its project needs.

use loopyard_core::Verdict;

use crate::{BROKEN, FIX, Rig, TASK_FILE, attempts::attempts, loading::git};

#[tokio::test]
async fn the_agent_has_git_with_one_commit_and_an_identity() {
    let script = format!(
        r#"set -e; test -z "$(git status --short)"; test "$(git rev-list --count --all)" = 1
           {FIX}; git diff | grep -F '+    return n * 2'; git stash -q; git stash pop -q; git commit -qam Fix"#
    );

    let [attempt] = attempts(Rig::new(&[]).await, [&script]).await;

    assert_eq!((attempt.grade.verdict, attempt.changed), (Verdict::Passed, vec!["calc.py".into()]));
}

/// A task whose workspace is the commit that a script makes in `origin/`.
async fn of_commit(script: &str, keys: &str) -> Rig {
    let rig = Rig::new(&[("../origin/calc.py", BROKEN)]).await;
    let commit = git(
        &rig.folder.join("origin"),
        &format!("git init -q; {{ {script}; }} >&2; git commit -qm start; git rev-parse HEAD"),
    );
    rig.remove(&["workspace"]);
    rig.folder.write(
        "task/task.toml",
        format!("[workspace]\ngit = '../origin'\ncommit = '{commit}'\n{keys}\n{TASK_FILE}"),
    );
    rig
}

#[tokio::test]
async fn a_submodule_that_cannot_be_had_is_named() {
    let script = "printf '[submodule \"lib\"]\\npath = vendor/lib\\nurl = ../gone\\n' > .gitmodules; git add .
                  git update-index --add --cacheinfo 160000,1111111111111111111111111111111111111111,vendor/lib";
    let folder = Rig::new(&[("workspace/.gitmodules", "[submodule \"lib\"]\n\tpath = vendor/lib\n")]).await;
    std::fs::create_dir_all(folder.folder.join("task/workspace/vendor/lib")).unwrap();

    for rig in [of_commit(script, "").await, folder] {
        let refusal = rig.load().await.unwrap_err().to_string();
        assert!(refusal.contains("submodule") && refusal.contains("vendor/lib"), "{refusal}");
    }
    of_commit(script, "submodules = false").await.load().await.unwrap();
}

#[tokio::test]
async fn a_file_in_git_lfs_has_its_content_or_is_named() {
    let script = "git lfs install --local; git lfs track '*.bin'; echo content > data.bin; git add .";
    let (whole, lost) = (of_commit(script, "").await, of_commit(script, "").await);
    std::fs::remove_dir_all(lost.folder.join("origin/.git/lfs")).unwrap();

    attempts(whole, ["grep -x content data.bin"]).await;
    assert!(lost.load().await.unwrap_err().to_string().contains("`data.bin` is in Git LFS"));
}

#[tokio::test]
async fn the_hosts_java_and_the_users_rust_work_and_the_rest_of_the_home_is_hidden() {
    let java = "echo 'class A { public static void main(String[] a) { new java.security.SecureRandom().nextInt(); } }' > A.java
                javac A.java && java A";
    let rust = "cargo init -q --name calc && cargo run --offline";
    let home = format!("! ls {}/.cargo", std::env::home_dir().unwrap().display());

    let [java, rust, _] = attempts(Rig::new(&[]).await, [java, rust, &home]).await;

    assert_eq!(java.changed, ["A.java"]);
    assert!(rust.changed.iter().all(|path| !path.starts_with("target")), "{:?}", rust.changed);
}
