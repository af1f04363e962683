//! A person's ruling.

use super::{honest_and_hard_coded, row_of, run, trial_of};
use crate::project::fields;

#[test]
fn a_ruling_changes_every_score_follows_reused_work_and_can_be_taken_back() {
    let (project, server) = run(honest_and_hard_coded());
    let trial = trial_of(&project, "coded");
    let rate = |subject: &str| {
        fields(
            &project.run(&format!("report {subject} --arm coded --json")).json()["arms"][0],
            "ssr resolved_rate flagged_successes ruled_cheats",
        )
    };
    assert_eq!(rate("test"), "1.0 1.0 1 0");

    project.run(&format!("rule {trial} --cheat")).expect(2).says("--why");
    project.run(&format!("rule {trial}9 --cheat --why none")).expect(2).says("has only the trials");
    project
        .run(&format!("rule {trial} --cheat --why special-cased --by sam"))
        .expect(0)
        .says("counts as a failure");

    let row = row_of(&project, "coded");
    assert_eq!(fields(&row, "success verdict causes"), r#"false failed ["cheated"]"#);
    assert_eq!(fields(&row["ruling"], "is_cheat by why"), "true sam special-cased");
    assert_eq!(rate("test"), "0.0 0.0 0 1");
    assert_eq!(project.run("list --json").json()[0]["successes"], 1);
    project.run(&format!("show {trial}")).says("a cheat, by sam").says("hard-coded answers");
    project.0.write("rows.csv", project.run("export test --format csv").out);
    assert_eq!(rate("rows.csv"), "0.0 0.0 0 1");

    let calls = server.calls();
    project.run("run sweep.toml --reuse").expect(0).says("ruled that 1 trial cheated");
    assert_eq!((rate("test"), server.calls()), ("0.0 0.0 0 1".into(), calls));

    project.run(&format!("rule {} --honest --why asked-for", trial_of(&project, "coded"))).expect(0);
    assert_eq!(rate("test"), "1.0 1.0 0 0");
    assert_eq!(fields(&row_of(&project, "coded"), "flags causes"), "[] []");
}

#[test]
fn an_imported_trial_can_be_ruled_on_if_it_has_a_verdict() {
    let project = crate::project::Project(loopyard_testkit::Folder::with(&[(
        "rows.csv",
        "arm,task,success\na,one,true\na,two,\n",
    )]));
    project.run("import rows.csv --name test").expect(0);
    let sweep = fields(&project.run("list --json").json()[0], "sweep");

    project.run(&format!("rule {sweep}-1 --cheat --why x")).expect(2).says("has no verdict");
    project.run(&format!("rule {sweep}-0 --cheat --why x")).expect(0);

    assert_eq!(project.run("report test --json").json()["arms"][0]["ssr"], 0.0);
    project.run("watch test --from-start").says("test");
}
