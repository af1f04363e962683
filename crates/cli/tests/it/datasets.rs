//! Published sets by name. `scripts/ecosystem datasets` has Harbor's and Hugging Face's own clients read such servers too.

use std::{fs, process::Command, sync::Arc};

use loopyard_core::Digest;
use loopyard_testkit::{FileServer, Folder, ModelServer, output_of};
use parquet::{
    data_type::ByteArrayType, file::writer::SerializedFileWriter, schema::parser::parse_message_type,
};
use serde_json::json;

use crate::project::{Project, Ran, diligent, fields, providers};

/// A repository of tasks and a registry, on a web server, and a user of those.
struct Publisher {
    repository: Project,
    site: Folder,
    server: Option<FileServer>,
    registry: String,
    user: Project,
    _model: ModelServer,
}

impl Publisher {
    /// Its set `menders` has the task `one` in version 1.9, and `two` as well in 1.10.
    fn new() -> (Self, [String; 2]) {
        let (repository, site, model) =
            (Project(Folder::with(&[])), Folder::with(&[]), ModelServer::start(diligent));
        let commits = ["one", "two"].map(|task| {
            repository.add_task(task);
            repository.0.commit()
        });
        let server = FileServer::start("127.0.0.1", site.path());
        let task = |name: &str, commit: &str| json!({"name": name, "git_url": server.url("set.git"), "git_commit_id": commit, "path": format!("tasks/{name}")});
        let registry = json!([
            {"name": "menders", "version": "1.10", "description": "Two.", "tasks": [task("one", &commits[1]), task("two", &commits[1])]},
            {"name": "menders", "version": "1.9", "description": "One.", "tasks": [task("one", &commits[0])]},
            {"name": "partial", "version": "1", "description": "", "tasks": [task("one", &commits[0]), task("two", &commits[0])]},
        ]);
        site.write("registry.json", registry.to_string());

        let (registry, user) = (
            server.url("registry.json"),
            Project(Folder::with(&[("providers.toml", &providers(&model.url()))])),
        );
        let publisher = Self { repository, site, server: Some(server), registry, user, _model: model };
        publisher.publish();
        (publisher, commits)
    }

    fn publish(&self) {
        let script = "rm -rf set.git; git clone --quiet --bare --no-hardlinks \"$0\" set.git; git -C set.git update-server-info";
        output_of(
            Command::new("sh")
                .args(["-ec", script])
                .arg(self.repository.0.path())
                .current_dir(self.site.path()),
        );
    }

    fn run(&self, line: &str) -> Ran {
        self.user.run_with(&[("LOOPYARD_DATASET_REGISTRY", &self.registry)], line)
    }

    fn run_set(&self, name: &str) -> Ran {
        self.run(&format!("run --dataset {name} --model lab/agent --providers providers.toml"))
    }
}

#[test]
fn a_set_runs_by_name_with_no_sweep_file_and_again_when_its_registry_is_away() {
    let (mut publisher, commits) = Publisher::new();
    publisher.run("datasets").expect(0).says("menders@1.10").says("swe-bench-verified");

    let label = format!("menders@1.9 (commit {})", &commits[0][..12]);
    publisher.run_set("menders@1.9").expect(0).says(&label);
    assert_eq!(
        fields(&publisher.run("export menders").json(), "task success dataset"),
        format!("one true {label}")
    );
    publisher.run("datasets menders").expect(0).says("menders@1.10 (commit").says("2 tasks");

    publisher.server = None;
    publisher.run_set("menders@1.9").expect(0);
    publisher.user.0.write("sweep.toml", "tasks = ['menders@1.9']\n[[arms]]\nloop = 'reference'");
    publisher.run("run sweep.toml").expect(0).says(&label);
    publisher.run_set("menders@1.10").expect(2).says("cannot be reached").says("fetched before still run");
    publisher.run("datasets").expect(2).says("menders@1.9").says("cannot be reached");
    publisher.run("datasets menders@1.9 --update").expect(2);
    publisher.run("task check menders@1.9 --runs 1").expect(0).says("sound");
}

#[test]
fn a_name_a_version_or_a_task_that_does_not_exist_is_named() {
    let (publisher, _) = Publisher::new();

    publisher.run_set("menders@3").expect(2).says("has no version `3`").says("1.10, 1.9");
    publisher.run_set("mendres@1.9").expect(2).says("no set `mendres`").says("`menders`");
    publisher.run_set("partial@1").expect(2).says("its repository has no task.toml there");
    publisher.run_set("partial@1 --skip-unsupported").expect(0).says("Skipping 1 task");
    publisher.run("run --dataset menders@1.9").expect(2).says("Add --model");
    publisher.site.write("registry.json", "<html>");
    publisher.run_set("menders@1.9").expect(2).says("A registry is a JSON list");
}

#[test]
fn a_tampered_download_or_copy_is_refused_and_nothing_of_it_is_kept() {
    let (publisher, _) = Publisher::new();
    let object = |path: &str| {
        let id = output_of(
            Command::new("git")
                .args(["rev-parse", &format!("HEAD:tasks/one/{path}")])
                .current_dir(publisher.repository.0.path()),
        );
        publisher.site.join(&format!("set.git/objects/{}/{}", &id[..2], id[2..].trim()))
    };
    fs::remove_file(object("grading/check.sh")).unwrap();
    fs::copy(object("instruction.md"), object("grading/check.sh")).unwrap();

    publisher.run_set("menders@1.9").expect(2).says("cannot fetch").says("bad hash");
    assert_eq!(fs::read_dir(publisher.user.0.join("home/datasets")).unwrap().count(), 0);

    publisher.publish();
    let tasks = publisher.run("datasets menders@1.9 --json").expect(0).json();
    fs::write(format!("{}/grading/check.sh", fields(&tasks[0], "folder")), "true").unwrap();
    publisher.run_set("menders@1.9").expect(2).says("changed since they were fetched");
    publisher.run("datasets menders@1.9 --update").expect(0);
    publisher.run_set("menders@1.9").expect(0);
}

#[test]
fn a_git_address_stays_at_its_commit_until_it_is_updated() {
    let (publisher, commits) = Publisher::new();
    let address = format!("file://{}", publisher.repository.0.path().display());
    let tasks = |arguments: &str| {
        let listed = publisher.run(&format!("datasets {address}{arguments} --json")).expect(0).json();
        listed.as_array().unwrap().iter().map(|task| fields(task, "task")).collect::<Vec<_>>().join(" ")
    };

    assert_eq!(tasks(""), "one two");
    assert_eq!(tasks(&format!("@{}", &commits[0][..8])), "one");
    assert_eq!(tasks("#tasks/two"), "two");
    publisher.run(&format!("datasets {address}@v9")).expect(2).says("cannot fetch `v9`");

    publisher.repository.add_task("three");
    let instruction = publisher.repository.0.join("tasks/three/instruction.md");
    fs::remove_file(&instruction).unwrap();
    std::os::unix::fs::symlink(publisher.user.0.join("providers.toml"), instruction).unwrap();
    publisher.repository.0.commit();
    assert_eq!(tasks(""), "one two");
    assert_eq!(tasks(" --update"), "one three two");
    publisher.run_set(&address).expect(2).says("a link in this task leads out of its repository");
}

/// A Parquet file of one row, whose columns are text.
fn parquet(record: &[(&str, &str)]) -> Vec<u8> {
    let columns: String =
        record.iter().map(|(name, _)| format!("required binary {name} (STRING);")).collect();
    let schema = parse_message_type(&format!("message schema {{ {columns} }}")).unwrap();
    let mut file = SerializedFileWriter::new(Vec::new(), schema.into(), Arc::default()).unwrap();
    let mut rows = file.next_row_group().unwrap();
    for (_, value) in record {
        let mut column = rows.next_column().unwrap().unwrap();
        column.typed::<ByteArrayType>().write_batch(&[(*value).into()], None, None).unwrap();
        column.close().unwrap();
    }
    rows.close().unwrap();
    file.into_inner().unwrap()
}

#[test]
fn a_set_on_hugging_face_is_checked_and_cached_and_gets_its_harnesss_scripts() {
    let records = parquet(&[
        ("instance_id", "instance_1"),
        ("repo", "own/sums"),
        ("base_commit", "abc"),
        ("problem_statement", "Fix it."),
        ("before_repo_set_cmd", "true"),
        ("fail_to_pass", "['a']"),
    ]);
    let (commit, set) = ("c".repeat(40), "datasets/ScaleAI/SWE-bench_Pro");
    let file =
        json!({"rfilename": "data/test-00000.parquet", "lfs": {"sha256": Digest::of(&records).to_string()}});
    let site = Folder::with(&[(
        &format!("api/{set}/revision/main"),
        &json!({"sha": commit, "siblings": [file]}).to_string(),
    )]);
    let download = format!("{set}/resolve/{commit}/data/test-00000.parquet");
    let harness = Folder::with(&[
        ("run_scripts/instance_1/run_script.sh", "pytest"),
        ("run_scripts/instance_1/parser.py", ""),
        ("dockerfiles/base_dockerfile/instance_1/Dockerfile", ""),
        ("dockerfiles/instance_dockerfile/instance_1/Dockerfile", ""),
    ]);
    harness.commit();

    let (server, user) = (FileServer::start("127.0.0.1", site.path()), Project(Folder::with(&[])));
    let (endpoint, mirror) = (server.url(""), format!("url.file://{}.insteadOf", harness.path().display()));
    let variables = [
        ("HF_ENDPOINT", endpoint.as_str()),
        ("GIT_CONFIG_COUNT", "1"),
        ("GIT_CONFIG_KEY_0", &mirror),
        ("GIT_CONFIG_VALUE_0", "https://github.com/scaleapi/SWE-bench_Pro-os"),
    ];
    let list = |name: &str| user.run_with(&variables, &format!("datasets {name} --json"));

    site.write(&download, [&records[..], b"more"].concat());
    list("swe-bench-pro").expect(2).says("is not the published file");
    assert_eq!(fs::read_dir(user.0.join("home/datasets")).unwrap().count(), 0);

    site.write(&download, &records);
    list("swe-bench-pro@v9").expect(2).says("has no swe-bench-pro@v9");
    list("swe-bench-pro#dev").expect(2).says("no Parquet file of the split `dev`");
    let tasks = list("swe-bench-pro").expect(0).json();
    let script = format!("{}/eval/run_script.sh", fields(&tasks[0], "folder"));
    assert_eq!(fs::read_to_string(script).unwrap(), "pytest");

    drop(server);
    assert_eq!(list("swe-bench-pro").expect(0).json(), tasks);
    list("swe-bench-lite").expect(2).says("cannot be reached");
}
