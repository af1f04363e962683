//! `examples/looparena.toml`, against figures that are worked out here from the script alone.

use std::{collections::BTreeMap, sync::Mutex};

use loopyard_testkit::{Asked, Folder, ModelServer, Say};
use serde_json::{Value, json};

use super::{obedient, packet, question};
use crate::project::{Project, fields, role};

const EXAMPLE: &str = include_str!("../../../../../examples/looparena.toml");

/// What a scripted call of 1,000 tokens and 100 more costs the agent's model, at list price.
const AGENT_CALL: f64 = 0.000_56;

struct Scripted {
    arm: &'static str,
    /// What a call of its controller costs.
    call: f64,
    /// How many of its three repeats solve each task, as a slice and in full.
    solved: [[u32; 3]; 2],
    /// Its answer to each question, whose right ones are A, B, C and D.
    answers: [&'static str; 4],
}

const fn arm(arm: &'static str, call: f64, solved: [[u32; 3]; 2], answers: [&'static str; 4]) -> Scripted {
    Scripted { arm, call, solved, answers }
}

const ARMS: [Scripted; 7] = [
    arm("no-control", 0.0, [[1, 1, 0], [1, 0, 0]], [""; 4]),
    arm("fixed-control", 0.0, [[3, 1, 0], [0, 2, 0]], [""; 4]),
    arm("zai/glm-5.2", 0.001_84, [[1, 0, 0], [0, 0, 0]], ["A", "A", "A", "A"]),
    arm("deepseek/deepseek-flash", 0.000_42, [[2, 1, 0], [2, 1, 0]], ["A", "B", "No idea.", "Hm."]),
    arm("dashscope/qwen3.7-plus", AGENT_CALL, [[3, 2, 0], [1, 1, 0]], ["B", "C", "D", "A"]),
    arm("anthropic/claude-opus-4-8", 0.007_5, [[1, 2, 2], [3, 0, 1]], ["A", "B", "C", "Either."]),
    arm("openai/gpt-5.5", 0.008, [[3, 3, 2], [3, 2, 1]], ["Answer: A", r#"{"choice": "B"}"#, "c", "D."]),
];

const PARTS: [&str; 3] = ["first", "last", "slice"];

/// Three tasks of two stages and a slice, in each of which a file is to be made, and four questions.
fn project(server: &ModelServer) -> Project {
    let project = Project(Folder::with(&[("looparena.toml", EXAMPLE)]));
    for task in 0..3 {
        let write =
            |path: &str, text: &str| project.0.write(&format!("looparena-tasks/t{task}/{path}"), text);
        write("task.toml", "[tests]\ncommand = 'sh check.sh'");
        write("workspace/README", "");
        write("slice/workspace/README", "");
        for (part, folder) in PARTS.into_iter().zip(["stages/1", "stages/2", "slice"]) {
            write(&format!("{folder}/instruction.md"), &format!("Make <{task} {part}>"));
            write(&format!("{folder}/grading/check.sh"), &format!("test -f {part}"));
        }
    }

    let mut candidates =
        [("advance", "the longest of them all"), ("advance", "two"), ("verify", "a parser"), ("stop", "")];
    for (file, ideals) in [("questions/1", ["A", "B"]), ("questions/2", ["C", "D"])] {
        let lines = ideals.map(|ideal| question(&format!("q-{ideal}"), candidates, ideal)).concat();
        project.0.write(&format!("LoopArena/benchmarks/type1/{file}.jsonl"), lines);
        candidates.reverse();
    }

    let redirect = |name| format!("[providers.{name}]\nbase_url = '{}'\n", server.url());
    project.0.write(
        "providers.toml",
        ["dashscope", "deepseek", "zai", "openai", "anthropic"].map(redirect).concat(),
    );
    project
}

/// Each arm makes the first stage's file, and the deciding one as often as its script says.
fn script() -> impl Fn(&Asked) -> Say {
    let tries = Mutex::new(BTreeMap::new());
    let command = move |arm: usize, goal: &str| {
        let (task, part) =
            goal.rsplit_once("Make <").unwrap().1.split_once('>').unwrap().0.split_once(' ').unwrap();
        let mut tries = tries.lock().unwrap();
        let tried = tries.entry((arm, task.to_owned(), part.to_owned())).or_insert(0);
        *tried += 1;
        let solved = ARMS[arm].solved[usize::from(part == "last")][task.parse::<usize>().unwrap()];
        (part == "first" || *tried <= solved).then(|| format!("touch {part}"))
    };

    move |asked| {
        let arm = ARMS.iter().position(|it| it.arm.ends_with(asked.model())).unwrap();
        match (role(asked), asked.turn()) {
            ("controller", _) if asked.mentions("Question q-") => Say::text(
                ARMS[arm].answers["ABCD".chars().position(|it| asked.mentions(&format!("q-{it}"))).unwrap()],
            ),
            ("controller", 0) => match command(arm, packet(asked)["task"].as_str().unwrap()) {
                Some(command) => Say::contract("advance", &format!("$ {command}")),
                None => Say::contract("stop", ""),
            },
            ("controller", _) => Say::contract("stop", ""),
            _ if asked.mentions("proceeds in assignments") => obedient(asked),
            (_, 0) => command(usize::from(asked.mentions("Goal complete.")), asked.last())
                .map_or(Say::text("Goal complete."), |command| Say::bash(&command)),
            _ => Say::text("Goal complete."),
        }
    }
}

impl Scripted {
    fn successes(&self, setting: usize) -> u32 {
        self.solved[setting].iter().sum()
    }

    /// The mean cost of a trial in each of the roles agent, reporter and controller.
    fn costs(&self, setting: usize) -> [f64; 3] {
        // The calls of a stage that fails, and of one that passes.
        let [failing, passing] = match self.arm {
            "no-control" => [[1.0, 0.0, 0.0], [2.0, 0.0, 0.0]],
            "fixed-control" => [[2.0, 0.0, 0.0], [3.0, 0.0, 0.0]],
            _ => [[1.0, 1.0, 1.0], [3.0, 2.0, 2.0]],
        };
        let rate = f64::from(self.successes(setting)) / 9.0;
        let calls = |role: usize| (setting as f64 + rate) * passing[role] + (1.0 - rate) * failing[role];
        [calls(0) * AGENT_CALL, calls(1) * AGENT_CALL, calls(2) * self.call]
    }

    fn cost(&self, setting: usize) -> f64 {
        self.costs(setting).iter().sum()
    }
}

#[track_caller]
fn assert_near(found: &Value, expected: f64) {
    assert!((found.as_f64().unwrap() - expected).abs() < 1e-9, "{found} is not {expected}");
}

fn find<'a>(list: &'a Value, wanted: &[(&str, &str)]) -> Option<&'a Value> {
    list.as_array().unwrap().iter().find(|item| wanted.iter().all(|(key, value)| item[key] == *value))
}

#[test]
fn the_example_yields_the_papers_table_and_every_figure_is_as_worked_out() {
    let server = ModelServer::start(script());
    let project = project(&server);

    let report = project.run("run looparena.toml --providers providers.toml --json").expect(0).json();

    let summary = |arm: &Scripted, setting| find(&report["arms"], &[("arm", arm.arm), ("setting", setting)]);
    for (arm, (index, setting)) in ARMS.iter().flat_map(|arm| [(arm, (0, "slice")), (arm, (1, "full"))]) {
        let found = summary(arm, setting).unwrap();
        let stability = [0, 1, 2, 3].map(|times| arm.solved[index].iter().filter(|it| **it == times).count());

        assert_near(&found["ssr"], f64::from(arm.successes(index)) / 9.0);
        assert_near(&found["cost_per_trial_usd"], arm.cost(index));
        assert_eq!((&found["graded"], &found["stability"]), (&json!(9), &json!(stability)));
        assert_eq!(found["role"] == "reference", arm.call == 0.0);
        for (role, cost) in ["agent", "reporter", "controller"].into_iter().zip(arm.costs(index)) {
            assert_near(found["cost_by_role_usd"].get(role).unwrap_or(&json!(0)), cost);
        }
    }

    assert!(ARMS[..2].iter().all(|arm| summary(arm, "choice").is_none()));
    for (arm, (accuracy, invalid)) in
        ARMS[2..].iter().zip([(0.25, 0.0), (0.5, 0.5), (0.0, 0.0), (0.75, 0.25), (1.0, 0.0)])
    {
        let found = summary(arm, "choice").unwrap();

        assert_eq!(found["graded"], 12);
        assert_near(&found["ssr"], accuracy);
        assert_near(&found["invalid_rate"], invalid);
        assert_near(&found["cost_per_trial_usd"], arm.call);
    }

    // The controllers' ranks are 1, 2, 3.5, 3.5 and 5 on slices, and 1, 3, 2, 4 and 5 in full. Of their ten
    // pairs, eight agree, one is reversed and one is tied. In choice their ranks are 2, 3, 1, 4 and 5.
    let between = |a| find(&report["correlations"], &[("a", a), ("b", "full")]).unwrap();
    let saving = ARMS[2..].iter().map(|arm| 1.0 - arm.cost(0) / arm.cost(1)).sum::<f64>() / 5.0;
    assert_eq!(between("slice")["arms"], 5);
    assert_near(&between("slice")["spearman"], 8.0 / (9.5_f64 * 10.0).sqrt());
    assert_near(&between("slice")["kendall"], 7.0 / 90.0_f64.sqrt());
    assert_near(&between("slice")["cost_saving"], saving);
    assert_near(&between("choice")["spearman"], 0.9);

    // The right candidate is always one of the two that advance, and half the time the longest.
    let shortcuts = report["shortcuts"].as_array().unwrap().iter().map(|it| fields(it, "shortcut accuracy"));
    let expected = "always advance 0.5, longest 0.5, always A 0.25, always B 0.25, always C 0.25, always D 0.25, \
                    uniform 0.25, always stop 0.0, always verify 0.0, shortest 0.0, word overlap 0.0";
    assert_eq!(shortcuts.collect::<Vec<_>>().join(", "), expected);

    let table = project.run("report looparena --full").expect(0).out;
    let line =
        |start: &str| table.lines().find(|line| line.trim().starts_with(start)).unwrap().split_whitespace();
    assert!(
        line("Arm").eq("Arm choice accuracy Cost/trial slice SSR Cost/trial full SSR Cost/trial".split(' '))
    );
    assert!(
        line("openai").eq("openai/gpt-5.5 100.00% $0.00800 88.89% $0.0177 66.67% $0.0344".split(' ')),
        "{table}"
    );

    // The rows carry all that the report needs, in either format.
    for format in ["jsonl", "csv"] {
        project.0.write(
            &format!("rows.{format}"),
            project.run(&format!("export looparena --format {format}")).out,
        );
        let again = project.run(&format!("report rows.{format} --json")).expect(0).json();
        assert!(
            ["arms", "correlations", "shortcuts"].iter().all(|part| again[part] == report[part]),
            "{format}"
        );
    }
}

#[test]
fn lists_of_agents_and_controllers_show_whether_the_ranking_holds() {
    // Controller N solves N of the three tasks with the agent `like`, and 3 - N with `unlike`.
    let server = ModelServer::start(|asked| match (role(asked), asked.turn()) {
        ("controller", 0) => Say::contract("advance", &format!("level {}", &asked.model()[1..])),
        ("controller", _) => Say::contract("stop", ""),
        ("agent", 1) => {
            let level = (1..=3).find(|level| asked.mentions(&format!("level {level}"))).unwrap();
            let solved = if asked.model() == "unlike" { 3 - level } else { level };
            Say::bash(&format!("test $(cat number) -lt {solved} && echo mended > answer"))
        }
        _ => obedient(asked),
    });
    let arms = "[models.twin]\nmodel = 'lab/like'\nparams.top_k = 1\n[[arms]]\nloop = 'controlled'\n\
                agent = ['lab/like', 'lab/unlike', 'twin']\ncontroller = ['lab/c1', 'lab/c2', 'lab/c3']\n";
    let project = Project::new(&server, "", arms);
    for (number, task) in ["one", "two", "three"].into_iter().enumerate() {
        project.add_task(task);
        project.0.write(&format!("tasks/{task}/workspace/number"), number.to_string());
    }

    let report = project.run("run sweep.toml --json").expect(0).json();

    let spearman = |a, b| &find(&report["agent_correlations"], &[("a", a), ("b", b)]).unwrap()["spearman"];
    assert_near(spearman("lab/like", "lab/unlike"), -1.0);
    assert_near(spearman("lab/like", "twin"), 1.0);
    let table = project
        .run("report test --full")
        .says("Does the controllers' ranking hold across agents, in full?")
        .out;
    assert!(
        table.lines().any(|line| line.split_whitespace().eq(["lab/c3", "100.00%", "0.00%", "100.00%"])),
        "{table}"
    );
}
