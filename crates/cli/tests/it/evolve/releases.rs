//! Real releases of sqlparse and cachetools, under real pytest.

use std::fs;

use serde_json::json;

use super::*;
use crate::project::fields;

const RECIPES: [(&str, &str); 2] = [
    ("cachetools.toml", include_str!("../../../../../examples/pypi/recipes/cachetools.toml")),
    ("sqlparse.toml", include_str!("../../../../../examples/pypi/recipes/sqlparse.toml")),
];

#[test]
fn history_solves_idle_scores_nothing_and_only_the_rate_by_test_sees_three_broken_behind_four_fixed() {
    let project = Project(Folder::with(&RECIPES));
    project.run("task mine recipe cachetools.toml sqlparse.toml").expect(0);
    project
        .0
        .write("sweep.toml", "tasks = ['tasks/*']\nlimits.rounds = 4\n[[arms]]\nloop = ['history', 'idle']");

    let report = project.run("run sweep.toml --json").expect(0).json();
    assert_eq!(fields(arm(&report, "history"), "graded ssr solved_rate"), "2 1.0 1.0");
    assert_eq!(
        fields(arm(&report, "idle"), "graded evoscore solved_rate zero_regression_rate"),
        "2 0.0 0.0 1.0"
    );

    // The next release fixes four tests. The second round takes away two properties that three others read.
    let path = "src/cachetools/__init__.py";
    let [first, next] = ["workspace", "stages/5.3.0/solution"]
        .map(|tree| fs::read_to_string(project.0.join(&format!("tasks/cachetools/{tree}/{path}"))).unwrap());
    let server = team(move |round| match round {
        1 => Say::write(path, &format!("{next}\ndel RRCache.choice, TLRUCache.ttu\n")),
        2 => Say::write(path, &format!("{next}\ndel TLRUCache.ttu\n")),
        _ => Say::write(path, &format!("{first}\n(")),
    });
    fs::remove_dir_all(project.0.join("tasks/sqlparse")).unwrap();
    project.set_sweep(&server.url(), "limits.rounds = 2", EVOLVE);

    let row = project.only_row();
    assert_eq!(
        fields(&row, "initial_passed passed_by_round target_passed regressions"),
        "177 [178,179] 216 3"
    );
    let report = project.run("report test --json").json();
    assert_eq!(fields(&report["arms"][0], "zero_regression_rate zero_regression_rate_by_count"), "0.0 1.0");
    assert_near(&report["arms"][0]["evoscore"], 1.5 / 39.0);

    let shown = show(&project, &row, "--json").json();
    assert_eq!(fields(&shown["round_results"][0]["shift"], "newly_passed newly_broken"), "4 3");
    assert_eq!(
        shown["regressed_tests"],
        json!([
            {"test": "tests.test_rr.RRCacheTest::test_rr", "round": 1, "mended_in": 2},
            {"test": "tests.test_tlru.TLRUCacheTest::test_ttu", "round": 1, "mended_in": null},
            {"test": "tests.test_tlru.TLRUCacheTest::test_ttu_lru", "round": 1, "mended_in": null},
        ])
    );
    show(&project, &row, "--regressions").says("in round 2");
    show(&project, &row, "--round 1 --diff").says("+del RRCache.choice, TLRUCache.ttu");

    // Here pytest reports the errors of collection, so the round stands and every test is lost.
    project.set_sweep(&server.url(), "limits.rounds = 3", EVOLVE);
    assert_eq!(fields(&project.only_row(), "passed_by_round regressions"), "[178,179,0] 182");
}
