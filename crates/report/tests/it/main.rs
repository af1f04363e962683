//! Reports and results files.

#![allow(clippy::unwrap_used)]

mod claims;
mod watch;

use std::path::Path;

use loopyard_api::{Wire, pb};
use loopyard_core::{Money, Role, Row, Source, Stop};
use loopyard_report::{Report, look_alikes, read_rows, scan, write_csv, write_json_lines};

/// Each arm's successes of 81 and its dollars a trial, on slices and then on full tasks, from the table in
/// LoopArena (arXiv 2608.28281).
const PAPER: [(&str, [(u32, f64); 2]); 7] = [
    ("No control", [(32, 1.04), (15, 2.01)]),
    ("Fixed control", [(38, 1.08), (15, 5.58)]),
    ("Qwen3.7-Plus", [(39, 4.30), (19, 6.89)]),
    ("DeepSeek-V4-Flash", [(37, 2.10), (16, 10.24)]),
    ("GLM 5.2", [(30, 1.63), (13, 4.86)]),
    ("GPT-5.5", [(42, 5.00), (20, 18.84)]),
    ("Claude Opus 4.8", [(39, 5.87), (17, 16.82)]),
];

fn row(arm: &str, task: &str, success: Option<bool>, dollars: Option<f64>) -> Row {
    let (cost, stop) = (
        dollars.map(|dollars| Money::from_usd(dollars).unwrap()),
        if success.is_some() { Stop::Finished } else { Stop::Error },
    );
    Row {
        arm: arm.into(),
        task: task.into(),
        success,
        cost,
        billed: cost,
        stop: Some(stop),
        ..Row::default()
    }
}

/// Made-up trials that have the paper's totals.
fn papers_rows() -> Vec<Row> {
    let mut rows = Vec::new();
    for (arm, settings) in PAPER {
        for (setting, (successes, dollars)) in ["slice", "full"].into_iter().zip(settings) {
            rows.extend((0..81).map(|trial| Row {
                setting: Some(setting.into()),
                repeat: Some(trial % 3),
                role: arm.ends_with("control").then_some(Role::Reference),
                ..row(arm, &format!("task {}", trial / 3), Some(trial < successes), Some(dollars))
            }));
        }
    }
    rows
}

/// Every report that these tests look at has been through the API's messages, and must have lost nothing.
fn report(rows: &[Row]) -> Report {
    let report = Report::new("results".into(), None, rows);
    let json = serde_json::to_value(&report).unwrap();

    let message: pb::AggregateResponse = report.to_wire();
    let received = Report::from_wire(message).unwrap();
    assert_eq!(serde_json::to_value(&received).unwrap(), json);
    received
}

fn read(text: impl Into<Vec<u8>>) -> Result<Vec<Row>, String> {
    read_rows(&Source::new(Path::new("results"), Ok(text.into())).unwrap())
        .map_err(|refusal| refusal.to_string())
}

#[test]
fn the_papers_totals_give_its_correlations_and_its_saving() {
    let report = report(&papers_rows());

    let [found] = &report.correlations[..] else { panic!("there are two settings") };
    let figures = [found.spearman, found.kendall].map(|figure| format!("{:.6}", figure.unwrap()));
    assert_eq!(
        (found.a.as_str(), found.arms, figures),
        ("slice", 5, ["0.974679", "0.948683"].map(String::from))
    );
    assert_eq!(format!("{:.3}", found.cost_saving.unwrap()), "0.644");

    let best = report.arms.iter().find(|arm| arm.setting == "full").unwrap();
    assert_eq!((best.arm.as_str(), best.ssr), ("GPT-5.5", Some(20.0 / 81.0)));
    assert_eq!(format!("{:.1}", best.cost_per_success_usd.unwrap()), "76.3");
}

#[test]
fn ungraded_trials_are_left_out_of_a_rate_which_shows_its_coverage_and_its_bounds() {
    let rows: Vec<_> =
        (0..10).map(|task| row("a", &task.to_string(), (task < 7).then_some(task < 5), Some(1.0))).collect();

    let arm = &report(&rows).arms[0];

    assert_eq!((arm.ssr, arm.coverage, arm.ssr_worst, arm.ssr_best), (Some(5.0 / 7.0), 0.7, 0.5, 0.8));
    assert_eq!((arm.cost_per_trial_usd, arm.billed_usd, arm.stops[&Stop::Error]), (Some(1.0), Some(10.0), 3));
}

#[test]
fn one_unknown_cost_makes_an_arms_cost_unknown() {
    let arm = &report(&[row("a", "1", Some(true), Some(1.0)), row("a", "2", Some(true), None)]).arms[0];

    assert_eq!((arm.cost_per_trial_usd, arm.cost_per_success_usd, arm.billed_usd), (None, None, None));
}

#[test]
fn settings_are_compared_only_on_the_tasks_that_have_both() {
    let mut rows = papers_rows();
    let before = report(&rows).correlations;
    rows.extend((0..50).map(|task| Row {
        setting: Some("full".into()),
        ..row("GLM 5.2", &format!("no slice {task}"), Some(true), Some(0.0))
    }));

    assert_eq!(report(&rows).correlations, before);
}

#[test]
fn a_report_reads_well() {
    let mut rows = papers_rows();
    rows[0] = Row { success: None, stop: Some(Stop::Error), ..rows[0].clone() };

    insta::assert_snapshot!(report(&rows).document().to_text(None));
    assert!(report(&rows).document().to_text(Some(80)).lines().all(|line| line.len() <= 80));
}

#[test]
fn names_stay_text_in_a_terminal_in_markdown_and_in_a_spreadsheet() {
    let rows = [row("=cmd|<b>\x1b[2J", "@task", Some(true), None)];
    let (document, mut csv) = (report(&rows).document(), Vec::new());
    write_csv(&rows, &mut csv).unwrap();

    assert!(document.to_text(None).contains(r"=cmd|<b>\u{1b}[2J"));
    assert!(document.to_markdown().contains(r"| =cmd\|\<b\>\\u{1b}\[2J |"));
    assert!(String::from_utf8(csv).unwrap().contains(",'=cmd|<b>\x1b[2J,'@task,"));
}

#[test]
fn rows_come_back_from_either_format_as_they_went() {
    let mut rows = papers_rows();
    rows[0].arm = "'=\"odd\",\n;arm".into();
    rows[1].labels.insert("team".into(), "a,b".into());
    rows[2] = Row {
        success: None,
        cost: Some(Money(1)),
        task: "007".into(),
        tampered: vec!["conftest.py".into()],
        ..rows[2].clone()
    };

    let (mut csv, mut lines) = (Vec::new(), Vec::new());
    write_csv(&rows, &mut csv).unwrap();
    write_json_lines(&rows, &mut lines).unwrap();

    assert!(read(csv).unwrap() == rows && read(lines).unwrap() == rows);
}

#[test]
fn files_are_read_as_people_save_them() {
    let expected = read("arm,task,success,cost_usd\na,1,true,1.5\na,2,false,\n").unwrap();

    for text in [
        "\u{feff}My results\r\n\r\nArm;Task;Success;Cost USD\r\na;1;TRUE;1,5\r\n;;;\r\na;2;0;\r\n",
        "task\tarm\tsuccess\tcost_usd\tnotes\n1\t a \tyes\t$1.50\tfine\n2\ta\tfail\tNA\t\n",
        "{\"arm\": \"a\", \"task\": 1, \"success\": 1, \"cost_usd\": 1.5}\n\n{\"arm\": \"a\", \"task\": \"2\", \"success\": \"no\"}",
    ] {
        assert_eq!(read(text).unwrap(), expected, "{text}");
    }
}

#[test]
fn names_that_only_look_alike_are_pointed_out() {
    let rows = ["my model", "My\u{a0}model.", "gpt-5.5", "gpt-55"].map(|arm| row(arm, "task", None, None));

    assert_eq!(
        look_alikes(&rows),
        [r#"the arms "My\u{a0}model." and "my model" look alike, and are counted apart"#]
    );
}

#[test]
fn what_is_wrong_or_ambiguous_is_refused_with_its_line() {
    for (text, expected) in [
        ("arm,task\na,1", "results:1: there is no column `success`"),
        ("arm,task,success\n\na,1,maybe", "results:3: `success` cannot be `maybe`"),
        ("arm,task,success\na,1", "results:2: the row has no `success`"),
        ("arm,task,success\na,b,1,1", "results:2: the row has 4 cells"),
        ("arm;task;success;cost_usd\na;1;1;1,234", "results:2: `1,234` may or may not group thousands"),
        ("arm,task,repeat,success\na,1,0,1\na,1,0,0", "results:3: this trial is also on line 2"),
        ("arm,task,stop,success\na,1,limit,1", "results:2: a success must have passed and finished"),
        (
            "{\"arm\": \"a\", \"task\": \"t\", \"success\": true}\n{\"arm\": ",
            "results:2: this line is not a JSON object",
        ),
        ("arm,task,success,notes\na,1,1,\"fine\na,2,0,\n", "results:2: a quote on this line is never closed"),
        ("arm,task,success\na,1,1\na,\"2,0\na,3,1", "results:3: a quote on this line is never closed"),
        ("", "results: the file is empty"),
    ] {
        let refusal = read(text).unwrap_err();

        assert!(refusal.starts_with(expected), "{refusal}");
    }
}

/// One trial of each arm on 40 tasks, of which it solves the first so many at so many dollars each.
fn ladder(arms: &[(&str, usize, f64)]) -> Vec<Row> {
    let rows = |&(arm, solved, dollars)| {
        (0..40).map(move |task| row(arm, &format!("{task:02}"), Some(task < solved), Some(dollars)))
    };
    arms.iter().flat_map(rows).collect()
}

#[test]
fn a_rank_spans_the_places_that_no_shown_difference_rules_out() {
    let report =
        report(&ladder(&[("a", 36, 4.0), ("b", 34, 5.0), ("c", 20, 1.0), ("d", 20, 2.0), ("e", 2, 0.5)]));

    let ranks: Vec<_> =
        report.arms.iter().map(|arm| [arm.rank, arm.rank_low, arm.rank_high].map(Option::unwrap)).collect();
    let frontier: Vec<_> =
        report.arms.iter().filter(|arm| arm.on_frontier == Some(true)).map(|arm| arm.arm.as_str()).collect();

    assert_eq!(ranks, [[1, 1, 2], [2, 1, 2], [3, 3, 4], [3, 3, 4], [5, 5, 5]]);
    assert_eq!(report.pairs.iter().filter(|pair| pair.differs()).count(), 8);
    assert_eq!((frontier, report.arms[2].successes_per_usd), (vec!["a", "c", "e"], Some(0.5)));
    assert!(
        report.headline[0].ends_with("is shown to be better than 3 of the other 4."),
        "{:?}",
        report.headline
    );

    let setting = &report.settings[0];
    assert_eq!([setting.always_solved.join(" "), setting.unsolved.join(" ")], ["00 01", "36 37 38 39"]);
    assert_eq!(setting.separating[0].task, "20");
}

#[test]
fn the_order_of_the_rows_changes_nothing() {
    let mut rows = papers_rows();
    let forwards = report(&rows);
    rows.reverse();

    assert_eq!(report(&rows), forwards);
}

#[test]
fn the_opening_does_not_crown_an_arm_that_met_easier_tasks_or_lost_to_a_control() {
    let mut uneven = ladder(&[("a", 20, 1.0), ("b", 40, 1.0)]);
    uneven.extend((0..200).map(|task| row("a", &format!("easy {task}"), Some(true), Some(1.0))));
    uneven.extend((0..200).map(|task| row("b", &format!("hard {task}"), Some(false), Some(1.0))));
    let mut outdone = ladder(&[("a", 10, 1.0), ("b", 8, 1.0), ("control", 38, 1.0)]);
    outdone[80..].iter_mut().for_each(|row| row.role = Some(Role::Reference));

    let [uneven, outdone] = [uneven, outdone].map(|rows| report(&rows).headline.join(" "));

    assert!(
        uneven.contains("b is shown to be better. The arms do not all have verdicts on the same tasks"),
        "{uneven}"
    );
    assert!(
        outdone.contains("of the ranked arms") && outdone.contains("control is shown to be better"),
        "{outdone}"
    );
}

#[test]
fn no_difference_is_called_detectable_that_the_test_could_not_show() {
    let alike = ladder(&[("a", 20, 1.0), ("b", 20, 1.0)]);
    let few: Vec<_> = alike.iter().filter(|row| row.task.as_str() < "05").cloned().collect();

    // It takes six wins, and eight must be expected.
    assert_eq!(format!("{:.2}", report(&alike).settings[0].detectable.unwrap()), "0.20");
    assert_eq!(report(&few).settings[0].detectable, None);
}

#[test]
fn what_is_passed_over_or_pooled_is_pointed_out() {
    let text =
        "arm,task,success,task_hash,ended_at,colour\na,1,1,old,2026-01-01,red\nb,1,0,new,Monday,blue\n";
    let mut rows = Vec::new();

    let warnings = scan(Path::new("results"), text.as_bytes(), &mut |row| rows.push(row)).unwrap().warnings;

    assert_eq!(
        warnings,
        [
            "results: these columns are not used: colour",
            "results:3: `ended_at` cannot be `Monday`, so it is unknown (1 such row in all)"
        ]
    );
    assert!(report(&rows).warnings[0].contains("several versions of 1 task"));
}

proptest::proptest! {
    #[test]
    fn any_name_and_cost_come_back_from_either_format(
        arm in r"[=+@'\x22a]([a,;\x22\t\n=é ]{0,8}[a\x22])?",
        success: Option<bool>,
        // Past some $2,000 a float no longer holds each picodollar.
        cents in 0..200_000_u32,
    ) {
        let rows = [Row { repeat: Some(0), ..row(&arm, "task", success, Some(f64::from(cents) / 100.0)) }];
        let (mut json_lines, mut csv) = (Vec::new(), Vec::new());
        write_json_lines(&rows, &mut json_lines).unwrap();
        write_csv(&rows, &mut csv).unwrap();

        assert_eq!([read(json_lines).unwrap(), read(csv).unwrap()], [rows.to_vec(), rows.to_vec()]);
    }
}

#[test]
fn totals_that_were_compacted_and_stored_give_the_report_of_their_rows() {
    let trial = |number: u32| Row {
        reward: Some(f64::from(number % 97) / 97.0),
        ..row(&format!("arm{}", number % 3), &format!("task{}", number % 11), Some(number % 7 < 3), Some(0.1))
    };
    let rows: Vec<_> = (0..70_000).map(trial).collect();

    let mut totals = loopyard_report::Totals::default();
    rows.iter().rev().for_each(|row| totals.add(row.clone()));
    let totals: loopyard_report::Totals =
        serde_json::from_slice(&serde_json::to_vec(&totals).unwrap()).unwrap();

    let stored = loopyard_report::Aggregator::from(totals).report(String::new(), None, Default::default());
    assert_eq!(stored, Report::new(String::new(), None, &rows));
}

#[test]
fn a_line_is_read_alike_whether_or_not_the_one_before_has_its_keys() {
    let first = r#"{"arm":"a","task":"first","success":true,"flags":[],"turns":1}"#;
    for line in [
        r#"{"arm":"a","task":"t","success":null,"flags":["x"],"turns":12}"#,
        r#"{"arm": "\u00e9\"", "task": "t", "success": false, "flags": [ ], "turns":  3 } "#,
        r#"{"arm":"a","task":"t","success":true,"flags":[],"turns":1,"rounds":2}"#,
        r#"{"arm":"a","task":"t","success":nullx,"flags":[],"turns":1}"#,
        r#"{"arm":"a","task":"t","success":true,"flags":[]],"turns":1}"#,
        r#"{"arm":{},"task":"t","success":true,"flags":[],"turns":1}"#,
        r#"{"arm":"a","task":"t","success":true,"flags":[],"turns":01}"#,
        r#"{"arm":"a","task":"t","success":true,"flags":[],"turns":1}}"#,
        r#"{"arm":"a","task":"t","success":true,"flags":[],"turns":"#,
    ] {
        let last = |text: String| read(text).map(|mut rows| rows.pop());
        assert_eq!(last(format!("{first}\n{line}")), last(format!("\n{line}")), "{line}");
    }
}

#[test]
fn each_pair_of_many_arms_is_reported_once_and_in_order() {
    let trial = |number: u32| {
        row(&format!("arm{}", number % 30), &format!("task{}", number / 30), Some(number % 7 < 3), None)
    };
    let report = report(&Vec::from_iter((0..150).map(trial)));

    let names: Vec<_> = report.arms.iter().map(|arm| &arm.arm).collect();
    let expected = (0..30).flat_map(|a| (a + 1..30).map(move |b| (a, b))).map(|(a, b)| (names[a], names[b]));
    assert!(report.pairs.iter().map(|pair| (&pair.a, &pair.b)).eq(expected));
}
