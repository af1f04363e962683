//! The example files, and all the TOML and commands that the manual shows, are valid.

use std::{fs, path::Path, process::Command};

use loopyard_testkit::{Folder, ModelServer, output_of};
use serde_json::json;
use toml::Table;
use walkdir::WalkDir;

use crate::project::{Project, diligent};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// What a part of a sweep that the manual shows is taken to have around it.
const SURROUNDINGS: &str = r#"
tasks = ["tasks/*"]
settings = ["slice", "full"]
arms = [{ loop = "controlled", agent = "openai/gpt-5.5", controller = ["openai/gpt-5.5", "zai/glm-5.2", "lab/a", "lab/b"] }]
providers.lab.base_url = "http://127.0.0.1:1"
models.gpt-high.model = "openai/gpt-5.5"
"#;

/// Each block of a language in the manual, after the name of its page.
fn blocks(language: &str) -> Vec<(String, String)> {
    let pages = fs::read_dir(format!("{ROOT}/docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages =
        pages.filter(|page| page.extension().unwrap() == "md").chain([Path::new(ROOT).join("README.md")]);

    let mut blocks = Vec::new();
    for page in pages {
        for block in fs::read_to_string(&page).unwrap().split(&format!("```{language}\n")).skip(1) {
            blocks.push((page.display().to_string(), block.split("```").next().unwrap().to_owned()));
        }
    }
    blocks
}

/// A folder with all that the sweeps name: tasks, questions and prompts.
fn furnished() -> Project {
    let project = Project::new(&ModelServer::start(diligent), "", "");
    project.0.write("tasks/one/task.toml", "environment.image = 'some'\ntests.command = 'true'");
    project.0.write("tasks/one/workspace/loans.py", "def fine(days):\n    return min(days, 30)\n".repeat(50));
    project.0.write(
        "tasks/one/key.toml",
        "format = 1\nlabelled_by = 'a script'\nsilent = [{ id = 'D1', description = 'It is broken.' }]",
    );
    for folder in ["terminal-bench", "looparena-tasks", "swe-ci-tasks", "pypi/tasks"] {
        fs::create_dir_all(project.0.join(folder)).unwrap();
        output_of(Command::new("cp").args(["-R", "tasks/one", folder]).current_dir(project.0.path()));
    }

    let content = ["A", "B", "C", "D"].map(|letter| format!("## {letter}\nDo {letter}.\n")).concat();
    let question = json!({"id": "q", "input": [{"role": "user", "content": content}], "ideal": "A"});
    for file in ["questions.jsonl", "LoopArena/benchmarks/type1/questions.jsonl"] {
        project.0.write(file, question.to_string());
    }
    for file in ["terse.md", "thorough.md", "skills/testing/SKILL.md", "my_agent.py", "shell_agent.py"] {
        project.0.write(file, file);
    }
    project.0.write("leaderboard.csv", "arm,task,success\nearlier,one,true\n");
    project.0.write("best_of.py", crate::python_loops::BEST_OF);
    project
}

#[track_caller]
fn assert_plans(project: &Project, sweep: &str, origin: &str) {
    let ran = project.run(&format!("plan {sweep}"));
    assert_eq!(ran.status, 0, "{origin}\n{}", ran.err);
}

#[test]
fn every_example_sweep_can_be_planned() {
    let project = furnished();
    output_of(Command::new("cp").arg("-R").arg(format!("{ROOT}/examples/.")).arg(project.0.path()));

    let files =
        WalkDir::new(format!("{ROOT}/examples")).max_depth(2).into_iter().map(|it| it.unwrap().into_path());
    let sweeps: Vec<_> = files.filter(|file| file.extension().is_some_and(|it| it == "toml")).collect();
    assert!(sweeps.len() >= 5);
    for sweep in sweeps {
        let sweep = sweep.strip_prefix(format!("{ROOT}/examples")).unwrap().to_str().unwrap();
        assert_plans(&project, sweep, sweep);
    }
}

#[test]
fn every_sweep_task_and_key_in_the_manual_can_be_planned() {
    let blocks = blocks("toml");
    assert!(blocks.len() >= 12);
    for (page, block) in blocks {
        let (project, shown) = (furnished(), block.parse::<Table>().unwrap());
        let mut sweep: Table = SURROUNDINGS.parse().unwrap();

        if shown.contains_key("tests") {
            add_task_with_its_repository(&project, &block);
        } else if shown.contains_key("labelled_by") {
            project.0.write("tasks/one/key.toml", &block);
        } else {
            // An audit has no settings.
            sweep.retain(|key, _| key != "settings" || !block.contains("loop = \"audit\""));
            let usual = sweep["providers"].as_table().unwrap().clone();
            sweep.extend(shown);
            sweep["providers"].as_table_mut().unwrap().extend(usual);
        }
        if block.contains("last-month") {
            project.run("import leaderboard.csv --name last-month").expect(0);
        }
        project.0.write("sweep.toml", sweep.to_string());
        assert_plans(&project, "sweep.toml", &format!("{page}\n{block}"));
    }
}

fn add_task_with_its_repository(project: &Project, task: &str) {
    let origin = Folder::with(&[("answer", "broken")]);
    let commit = origin.commit();
    output_of(Command::new("cp").arg("-R").arg(origin.path()).arg(project.0.join("origin")));

    let task = task.replace("../origin", "../../origin").replace("0f3a9c1", &commit);
    fs::remove_dir_all(project.0.join("tasks/one")).unwrap();
    project.0.write("tasks/one/task.toml", task);
    project.0.write("tasks/one/stages/5.3.0/instruction.md", "Mend the answer.");
}

#[test]
fn every_command_in_the_manual_has_the_flags_that_it_is_given() {
    let project = Project(Folder::with(&[]));
    let lines = blocks("sh").into_iter().flat_map(|(_, block)| {
        block
            .replace("\\\n", " ")
            .lines()
            .filter_map(|line| line.strip_prefix("loopyard "))
            .map(String::from)
            .collect::<Vec<_>>()
    });
    let lines: Vec<_> = lines.collect();
    assert!(lines.len() >= 30);
    let general_help = project.run("--help").expect(0).out;

    for line in lines {
        let words: Vec<_> =
            line.split_whitespace().take_while(|word| !word.starts_with(['#', '|', '&', '\''])).collect();
        let depth = match words[..] {
            ["task", "mine" | "import", ..] => 3,
            ["task" | "schedule" | "questions", ..] => 2,
            _ => 1,
        };
        let help = project.run(&format!("{} --help", words[..depth].join(" "))).expect(0).out + &general_help;
        for flag in words.iter().filter(|word| word.starts_with("--")) {
            assert!(help.split([' ', '\n', ',', ']']).any(|word| word == *flag), "`{line}` has no {flag}");
        }
    }
}
