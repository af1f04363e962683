//! Importing the records of the SWE-bench family: each form of input, and what each set's fields become.

use std::{fs, path::Path, sync::Arc};

use loopyard_mining::import::{Imported, ensure_any, swe_bench_with, tally};
use parquet::{
    basic::Compression,
    data_type::{ByteArray, ByteArrayType},
    file::{properties::WriterProperties, writer::SerializedFileWriter},
    schema::parser::parse_message_type,
};
use serde_json::{Value, json};
use tempfile::TempDir;

struct Import(TempDir);

#[allow(clippy::unwrap_used)]
impl Import {
    fn with(files: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = folder.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        Self(folder)
    }

    fn run(&self, scripts: Option<&str>) -> Result<Vec<Imported>, String> {
        let root = self.0.path();
        let scripts = scripts.map(|name| root.join(name));
        swe_bench_with(&root.join("records"), scripts.as_deref(), &root.join("out"))
            .map_err(|it| it.to_string())
    }

    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.0.path().join("out").join(path)).unwrap()
    }

    fn settings(&self, task: &str) -> toml::Table {
        self.read(&format!("{task}/task.toml")).parse().unwrap()
    }
}

fn record(id: &str, more: Value) -> Value {
    let mut record = json!({
        "instance_id": id, "repo": "own/sums", "problem_statement": "Fix {\"it\\\"}.", "base_commit": "0a",
        "test_patch": "diff --git a/test_a.py b/test_a.py\n", "FAIL_TO_PASS": ["a"], "PASS_TO_PASS": null,
    });
    more.as_object().into_iter().flatten().for_each(|(name, value)| record[name] = value.clone());
    record
}

fn multilingual(id: &str) -> Value {
    record(id, json!({"eval_script": "go test", "log_parser": "parse_log_gotest"}))
}

#[test]
fn records_are_read_from_lines_a_list_or_an_object() {
    let (a, b) = (multilingual("a"), multilingual("b"));
    for text in
        [format!("\u{feff}{a}\r\n\n{b}"), format!("{:#}", json!([a, b])), json!({"a": a, "b": b}).to_string()]
    {
        let import = Import::with(&[("records", &text)]);
        assert_eq!(import.run(None).unwrap().len(), 2);
        assert_eq!(import.read("b/instruction.md"), "Fix {\"it\\\"}.");
    }
}

#[test]
fn a_malformed_file_is_refused_at_its_line_before_anything_is_written() {
    let good = multilingual("a");
    for (text, expected) in [
        (format!("{good}\n{{\"repo\": \"x\"}}"), "records:2: missing field `instance_id`"),
        (format!("[\n{good},\n"), "records:3: this is not valid JSON: the list never ends"),
        (format!("{good}\n\n{{\"repo\": \"cut"), "records:3: this is not valid JSON"),
        (format!("{good}\n7"), "records:2: this is not valid JSON: a record must be an object"),
        ("[]".into(), "holds no record"),
        ("PAR1 and no more".into(), "cannot read this Parquet file"),
    ] {
        let import = Import::with(&[("records", &text)]);
        let error = import.run(None).unwrap_err();
        assert!(error.contains(expected), "{error}");
        assert!(!import.0.path().join("out").exists());
    }
}

#[allow(clippy::unwrap_used)]
fn write_parquet(path: &Path, compression: Compression) {
    let schema = "message schema {
        optional binary instance_id (STRING); optional binary repo (STRING); optional binary problem_statement (STRING);
        optional binary test_patch (STRING); optional binary docker_image (STRING);
        optional group FAIL_TO_PASS (LIST) { repeated group list { optional binary element (STRING); } }
        optional group install_config {
            optional binary test_cmd (STRING); optional binary log_parser (STRING); optional binary install (STRING);
        }
    }";
    // Each column's values, with their levels of definition and of repetition.
    let columns: [(&[&str], &[i16], &[i16]); 9] = [
        (&["Own__sums-1"], &[1], &[0]),
        (&["own/sums"], &[1], &[0]),
        (&["Fix it."], &[1], &[0]),
        (&["diff --git a/test_a.py b/test_a.py\n"], &[1], &[0]),
        (&[], &[0], &[0]),
        (&["a", "b"], &[3, 3], &[0, 1]),
        (&["pytest -rA"], &[2], &[0]),
        (&["parse_log_pytest"], &[2], &[0]),
        (&[], &[1], &[0]),
    ];

    let schema = Arc::new(parse_message_type(schema).unwrap());
    let properties = Arc::new(WriterProperties::builder().set_compression(compression).build());
    let mut file = SerializedFileWriter::new(fs::File::create(path).unwrap(), schema, properties).unwrap();
    let mut rows = file.next_row_group().unwrap();
    for (values, defined, repeated) in columns {
        let values: Vec<_> = values.iter().copied().map(ByteArray::from).collect();
        let mut column = rows.next_column().unwrap().unwrap();
        column.typed::<ByteArrayType>().write_batch(&values, Some(defined), Some(repeated)).unwrap();
        column.close().unwrap();
    }
    rows.close().unwrap();
    file.close().unwrap();
}

#[test]
fn a_parquet_row_of_swe_rebench_keeps_its_list_its_struct_and_its_nulls() {
    for compression in [Compression::SNAPPY, Compression::ZSTD(Default::default())] {
        let import = Import::with(&[]);
        write_parquet(&import.0.path().join("records"), compression);

        assert!(tally(&import.run(None).unwrap()).contains("names no image"));
        let settings = json!(import.settings("Own__sums-1"));
        assert_eq!(settings["environment"]["image"], "swerebench/sweb.eval.x86_64.own_1776_sums-1:latest");
        assert_eq!(settings["swe_bench"]["rule"], "rebench");
        assert_eq!(settings["swe_bench"]["fail_to_pass"], json!(["a", "b"]));
        assert!(
            import
                .read("Own__sums-1/eval.sh")
                .contains("\nLANG=C.UTF-8 LC_ALL=C.UTF-8 pytest -rA test_a.py\n")
        );
    }
}

#[test]
fn an_asset_with_only_an_address_is_fetched_before_the_tests_and_none_may_leave_the_repository() {
    let with_asset = |id, path| {
        let assets =
            json!({"test_patch": [{"path": path, "url": "https://example.com/a b.png"}], "patch": null});
        let script = "git apply\n: '>>>>> Start Test Output'\nnpm test";
        record(
            id,
            json!({"eval_script": script, "log_parser": "parse_log_jest", "image_assets": assets.to_string()}),
        )
    };
    let import = Import::with(&[(
        "records",
        &json!([with_asset("a", "x/a.png"), with_asset("b", "../a")]).to_string(),
    )]);

    assert_eq!(tally(&import.run(None).unwrap()), "b: its asset `../a` is not a path in the repository.\n");
    let script = import.read("a/eval.sh");
    let places =
        ["git apply", "'https://example.com/a b.png'", "Start Test"].map(|it| script.find(it).unwrap());
    assert!(places.is_sorted(), "{script}");
}

#[test]
fn swe_smiths_other_languages_take_their_commands_from_a_checkout() {
    let profiles = "
class TypeScriptProfile(RepoProfile):
    test_cmd: str = (
        'npm test '
        \"-- --verbose\"
    )

class Sums(TypeScriptProfile):
    owner: str = 'Own'
    repo: str = 'sums'
    commit: str = '0123abcd4567'

    def log_parser(self, log):
        return parse_log_vitest(log)
";
    let bug = json!({"repo": "swesmith/Own__sums.0123abcd", "patch": "diff --git a/a.ts b/a.ts\n"});
    let import = Import::with(&[
        ("records", &record("a", bug).to_string()),
        ("smith/swesmith/profiles/ts.py", profiles),
    ]);

    assert!(tally(&import.run(None).unwrap()).contains("needs --scripts"));
    assert!(import.run(Some("smith/swesmith")).unwrap_err().contains("neither run_scripts/ nor"));
    import.run(Some("smith")).unwrap();
    assert!(import.read("a/eval.sh").contains("\nnpm test -- --verbose\n"));
    assert!(
        import
            .read("a/environment/Dockerfile")
            .starts_with("FROM swebench/swesmith.x86_64.own_1776_sums.0123abcd\n")
    );
    assert_eq!(import.settings("a")["swe_bench"]["log_format"].as_str(), Some("smith_vitest"));
}

#[test]
fn an_import_of_nothing_fails_with_a_tally_and_one_that_keeps_a_task_does_not() {
    let mut records =
        Vec::from(["a", "b", "c", "d"].map(|id| record(id, json!({"problem_statement": null}))));
    records.extend([record("e", json!({"FAIL_TO_PASS": "[]"})), multilingual("e")]);
    let import = Import::with(&[("records", &json!(records).to_string())]);
    assert_eq!(
        ensure_any(&import.run(None).unwrap()).unwrap_err().to_string(),
        "no task was imported, of 6 tasks\n\
         4 tasks, such as a: it has no problem statement.\n\
         e: an earlier record has the same `instance_id`.\n\
         e: it lists no test."
    );

    let import = Import::with(&[("records", &multilingual("a").to_string()), ("out/a/task.toml", "")]);
    ensure_any(&import.run(None).unwrap()).unwrap();
    assert_eq!(import.read("a/task.toml"), "");
}
