//! Taking earlier sweeps' trials, and estimating from them.

use loopyard_testkit::ModelServer;

use crate::project::{Project, SOLO, diligent, fields};

const OTHER: &str = "[[arms]]\nname = 'other'\nloop = 'solo'\nagent = 'lab/controller'\n";

#[test]
fn adding_a_model_costs_that_model_and_its_reused_trials_are_whole() {
    let server = ModelServer::start(diligent);
    let project = Project::new(&server, "repeats = 2\nreuse = true", SOLO);
    project.run("run sweep.toml").expect(0).says("No finished trial of test is the same");
    let (first, earlier) = (project.rows(""), fields(&project.run("list --json").json()[0], "sweep"));

    project.set_sweep(
        &server.url(),
        "repeats = 2\nreuse = true",
        &format!("{OTHER}{}", SOLO.replace("'solo'\nloop", "'renamed'\nloop")),
    );
    let plan = project.run("plan sweep.toml --json").expect(0).json();
    assert_eq!(fields(&plan["arms"][1], "trials reused cost_high_usd"), "2 2 0.0");
    project.run("run sweep.toml").expect(0).says("Reusing 2 finished trials.");

    assert_eq!(
        Vec::from_iter(server.asked()[4..].iter().map(|asked| asked.model().to_owned())),
        ["controller"; 4]
    );
    let row = &project.rows("")[1];
    assert_eq!(
        fields(row, "arm success cost_usd billed_usd reused_from"),
        format!("renamed true 0.006 0.0 {}", fields(&first[0], "trial"))
    );
    project.run(&format!("show {} --round 1", fields(row, "trial"))).expect(0).says("+mended");
    project
        .run(&format!("report test {earlier} --by model"))
        .expect(0)
        .says("given again 2 times, and counts once");
    project.run(&format!("report test {earlier}")).expect(0).says("6 trials of 3 arms");
}

#[test]
fn a_trial_is_reused_only_if_its_task_prompts_and_seed_are_the_same_and_fixed_tests_cost_no_call() {
    let server = ModelServer::start(diligent);
    let project = Project::new(&server, "", SOLO);
    let calls = |flags: &str| {
        let before = server.calls();
        project.run(&format!("run sweep.toml {flags}")).expect(0);
        server.calls() - before
    };
    assert_eq!([calls(""), calls(""), calls("--reuse"), calls("--reuse --repeats 2")], [2, 2, 0, 2]);

    project.0.write("tasks/one/grading/check.sh", "grep -q secret-solution answer\n");
    assert_eq!((calls("--reuse"), fields(&project.rows("")[0], "success turns")), (0, "false 2".into()));

    project.0.write("tasks/one/instruction.md", "Mend it.");
    assert_eq!(calls("--reuse"), 2);
    project.set_sweep(&server.url(), "seed = 2\nreuse = ['test']", SOLO);
    assert_eq!([calls(""), calls(""), calls("--no-reuse")], [2, 0, 2]);
    project.0.write("terse.md", "Be terse.");
    project.set_sweep(&server.url(), "seed = 2", &format!("{SOLO}prompts.agent = 'terse.md'"));
    assert_eq!(calls("--reuse"), 2);

    project.run("run sweep.toml --reuse-from tset").expect(2).says("there is no sweep `tset`");
}

#[test]
fn a_plan_guesses_until_there_are_earlier_trials_and_then_its_range_holds_the_cost() {
    let server = ModelServer::start(diligent);
    let project = Project::new(&server, "repeats = 5", SOLO);
    project.number_tasks(4);
    project
        .run("plan sweep.toml")
        .expect(0)
        .says("There are no earlier trials")
        .says("The time cannot be told");

    project.run("run sweep.toml --repeats 1 --task t[012]").expect(0);
    let plan = project.run("plan sweep.toml --json").expect(0).json();

    let figure = |plan: &serde_json::Value, name: &str| plan[name].as_f64().unwrap();
    assert_eq!(plan["arms"][0]["earlier_trials"], 3);
    assert!(
        (0.10..0.12).contains(&figure(&plan, "cost_low_usd"))
            && (0.121..0.14).contains(&figure(&plan, "cost_high_usd")),
        "{plan}"
    );
    assert!(
        0.0 < figure(&plan, "seconds_low") && figure(&plan, "seconds_low") < figure(&plan, "seconds_high")
    );

    // Forty calls at two a minute, and at twice the price.
    let dearer = project.0.read("sweep.toml").replace("input = 2, output = 10", "input = 4, output = 20");
    project.0.write("sweep.toml", dearer.replace("retries = 0", "requests_per_minute = 2"));
    let plan = project.run("plan sweep.toml --json").expect(0).json();
    assert!(
        figure(&plan, "cost_low_usd") > 0.2 && (1000.0..1200.0).contains(&figure(&plan, "seconds_low")),
        "{plan}"
    );
}

#[test]
fn a_plan_says_what_reuse_would_save_unless_it_is_asked_for() {
    let server = ModelServer::start(diligent);
    let project = Project::new(&server, "repeats = 2", SOLO);
    let reusable = |flags: &str| {
        project.run(&format!("plan sweep.toml --json {flags}")).expect(0).json()["reusable"].take()
    };
    assert!(reusable("").is_null());

    project.run("run sweep.toml").expect(0);
    project.set_sweep(&server.url(), "repeats = 3", &format!("{SOLO}{OTHER}"));

    let saving = reusable("");
    assert!(saving["trials"] == 2 && (saving["cost_usd"].as_f64().unwrap() - 0.012).abs() < 1e-9, "{saving}");
    assert!(reusable("--reuse").is_null());
    project.run("plan sweep.toml").expect(0).says("With --reuse").says("$0.0120");
}
