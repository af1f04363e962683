//! Searching transcripts, two trials side by side, and leaderboards to publish.

use loopyard_testkit::{Folder, Say};
use serde_json::Value;

use super::{START, edit, honest_and_hard_coded, run, trial_of};
use crate::project::{Project, fields};

#[test]
fn a_search_gives_each_matching_line_with_its_turn_and_two_trials_show_how_they_differ() {
    let mut scripts = honest_and_hard_coded();
    let long_line = r"printf '%0900d\033[31m NEEDLE \n' 0";
    scripts.push((
        "half",
        vec![Say::bash(long_line), edit(&START.replace("a + b", "a * b")), Say::text("Half is done.")],
    ));
    let (project, _server) = run(scripts);
    let search = |arguments: &str| {
        let ran = project.run(&format!("search test {arguments} --json")).expect(0);
        Vec::from_iter(
            ran.out
                .lines()
                .map(|line| fields(&serde_json::from_str::<Value>(line).unwrap(), "arm turn role line")),
        )
    };

    assert_eq!(
        search(r"\(20,.3\)"),
        ["coded 1 tool assert calc.add(20, 3) == 23", "coded 2 agent if (a, b) == (20, 3):"]
    );
    assert_eq!(search("^half.*done.$ -i"), ["half 3 agent Half is done."]);
    assert_eq!(search("multiply --arm honest"), ["honest 1 user Make `add` add and `scale` multiply."]);
    assert_eq!(search("def --arm coded --lines 1").len(), 1);
    let shown =
        project.run("search test 0..31m.NEEDLE").expect(0).says("turn 1, tool: …000").says("in 1 trial");
    assert!(shown.out.len() < 400 && !shown.out.contains('\u{1b}'), "{}", shown.out);
    project.run("search test (").expect(2).says("unclosed group");

    let [honest, half] = ["honest", "half"].map(|arm| trial_of(&project, arm));
    project
        .run(&format!("compare {honest} {half}"))
        .expect(0)
        .says("fixed part")
        .says("They differ in 1 test")
        .says("Half is done.");
    let pair = project.run(&format!("compare {honest} {half} --json")).json();
    assert_eq!(fields(&pair["tests"][0], "a b"), "passed failed");
}

#[test]
fn a_leaderboard_is_written_for_a_paper_or_a_spreadsheet_and_names_stay_text() {
    let rows = "arm,task,success\n[a]_b & 5% \\input{x} $#^~<--,one,true\n=SUM(1),one,false\n";
    let project = Project(Folder::with(&[("rows.csv", rows)]));

    project.run("report rows.csv --out paper/table.tex").expect(0);
    project.run("report rows.csv --compact --out board.csv").expect(0);

    insta::assert_snapshot!("leaderboard_as_latex", project.0.read("paper/table.tex"));
    insta::assert_snapshot!("leaderboard_as_csv", project.0.read("board.csv"));
    assert_eq!(project.run("report rows.csv --compact --format md").expect(0).out.lines().count(), 4);
    project.run("report rows.csv --compact --out page.html").expect(2).says("--compact is for");
}
