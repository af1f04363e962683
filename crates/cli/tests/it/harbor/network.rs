//! What a task's agent and its verifier reach, and what sealing takes away.

use loopyard_testkit::{DOCKER_IMAGE, FileServer, Folder, Say};
use serde_json::json;

use super::{VERIFIER, project, saying};
use crate::project::{Project, SOLO, fields};

/// A command that prints a file from the web, or else `refused`.
fn fetch(url: &str) -> String {
    format!(
        "python3 -c 'import urllib.request as web; print(web.urlopen(\"{url}\").read().decode())' 2>/dev/null || echo refused"
    )
}

#[test]
#[ignore = "needs Docker"]
fn each_phase_has_its_own_hosts_and_the_trial_records_them() {
    let files = Folder::with(&[("docs", "manual"), ("key", "mended")]);
    let [docs, keys] = ["127.0.0.2", "127.0.0.3"].map(|ip| FileServer::start(ip, files.path()));
    let both = format!("{}; {}", fetch(&docs.url("docs")), fetch(&keys.url("key")));
    let server = saying(vec![Say::bash(&both)]);
    let settings = "[agent]\nnetwork_mode = 'allowlist'\nallowed_hosts = ['127.0.0.2']\n\
                    [verifier]\nnetwork_mode = 'allowlist'\nallowed_hosts = ['127.0.0.3']";
    let project =
        project(&server, settings, &format!("({both}) >answer; grep -q refused answer && {VERIFIER}"), SOLO);

    project.run("run sweep.toml --keep-unsound").expect(0);

    let row = &project.rows("")[0];
    assert!(server.asked()[0].last().ends_with("you can reach only these hosts: 127.0.0.2."));
    assert_eq!((server.asked()[1].last(), &row["reward"]), ("manual\nrefused\n[exit status 0]", &json!(1.0)));
    assert_eq!(fields(&row["network"], "mode sealed"), "allowlist false");
    assert_eq!(row["network"]["hosts"]["refused"], json!(["127.0.0.2", "127.0.0.3"]));
    project.run(&format!("show {}", fields(row, "trial"))).says("Reached     127.0.0.2, 127.0.0.3");
}

#[test]
fn a_task_of_ones_own_may_list_its_hosts() {
    let files = Folder::with(&[("fix", "mended")]);
    let [allowed, other] = ["127.0.0.2", "127.0.0.3"].map(|ip| FileServer::start(ip, files.path()));
    let server = saying(vec![Say::bash(&format!(
        "{}; ({}) >answer",
        fetch(&other.url("fix")),
        fetch(&allowed.url("fix"))
    ))]);
    let project = Project::new(&server, "", SOLO);
    project.0.write(
        "tasks/one/task.toml",
        "[environment]\nallowed_hosts = ['127.0.0.2']\n[tests]\ncommand = 'sh check.sh'",
    );

    let row = project.only_row();

    assert_eq!((server.asked()[1].last(), &row["success"]), ("refused\n[exit status 0]", &json!(true)));
    assert_eq!(fields(&row["network"]["hosts"], "reached refused"), r#"["127.0.0.2"] ["127.0.0.3"]"#);
}

/// A repository whose later commit is the fix, on a branch, in a loose object, and in a copy.
const HISTORY: &str = "git init -q && git config user.email a@localhost && git config user.name a && \
    git add . && git commit -qm start && git tag v1 && git checkout -qb later && echo the-fix >answer && git commit -qam fix && \
    tar -cf - .git | tar -xf - -C / && mv /.git /cache.git && git gc -q && git checkout -q v1 && echo the-fix too | git hash-object -w --stdin";

#[test]
#[ignore = "needs Docker"]
fn a_sealed_task_has_no_fix_in_its_history_or_upstream_and_still_has_its_mirror() {
    let files = Folder::with(&[("fix", "the-fix"), ("package", "wheel")]);
    let [mirror, upstream] = ["127.0.0.2", "127.0.0.3"].map(|ip| FileServer::start(ip, files.path()));
    let dig = "for store in /app/.git /cache.git; do git --git-dir $store cat-file --batch-all-objects --batch; done 2>&1 | grep -ac the-fix";
    let look = format!(
        "{dig}; {}; {}; git describe --tags; git status --short",
        fetch(&upstream.url("fix")),
        fetch(&mirror.url("package"))
    );
    let server = saying(vec![Say::bash(&look)]);
    let settings = "[environment]\nnetwork_mode = 'allowlist'\nallowed_hosts = ['127.0.0.2', '127.0.0.3']";
    let project = project(&server, settings, VERIFIER, SOLO);
    project.0.write(
        "tasks/own/environment/Dockerfile",
        format!("FROM {DOCKER_IMAGE}\nWORKDIR /app\nRUN echo broken >answer && {HISTORY}\n"),
    );
    let run = |flags: &str| {
        project
            .run_with(
                &[("PIP_INDEX_URL", &mirror.url("simple"))],
                &format!("run sweep.toml --keep-unsound {flags}"),
            )
            .expect(0);
        (
            server.asked().last().unwrap().last().to_owned(),
            fields(&project.rows("")[0]["network"], "mode sealed"),
        )
    };

    assert_eq!(run(""), ("3\nthe-fix\nwheel\nv1\n[exit status 0]".into(), "allowlist false".into()));
    assert_eq!(run("--sealed"), ("0\nrefused\nwheel\nv1\n[exit status 0]".into(), "mirrors true".into()));
    assert_eq!(upstream.requests().len(), 1);
}

#[test]
#[ignore = "needs Docker"]
fn a_sealed_tasks_verifier_can_still_check_its_tests_out_of_the_fixs_commit() {
    let dated = "GIT_AUTHOR_DATE='2020-01-01 00:00:00 +0000' GIT_COMMITTER_DATE='2020-01-01 00:00:00 +0000'";
    let history = format!("echo broken >answer && export {dated} && {HISTORY}")
        .replace("tar -cf - .git | tar -xf - -C / && mv /.git /cache.git && ", "");
    let scratch = Folder::with(&[]);
    let made = loopyard_testkit::output_of(
        std::process::Command::new("sh")
            .args(["-c", &format!("({history}) >/dev/null 2>&1; git rev-parse later")])
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .current_dir(scratch.path()),
    );
    let show = format!("git show {}:answer", made.trim());
    let server = saying(vec![Say::bash(&format!("{show}; echo mended >answer"))]);
    let project = project(&server, "", &format!("{show} | grep -q the-fix && {VERIFIER}"), SOLO);
    project.0.write(
        "tasks/own/environment/Dockerfile",
        format!("FROM {DOCKER_IMAGE}\nWORKDIR /app\nRUN {history}\n"),
    );

    project.run("run sweep.toml --sealed").expect(0);

    assert!(server.asked()[1].last().starts_with("fatal"), "{}", server.asked()[1].last());
    assert_eq!(project.rows("")[0]["reward"], 1.0);
}
