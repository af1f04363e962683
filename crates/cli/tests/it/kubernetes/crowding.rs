//! A `run` on the user's own machine, with pods under a quota.

use loopyard_testkit::{DOCKER_IMAGE, ModelServer, Namespace};

use crate::project::{Project, Ran, SOLO, diligent, fields, wait_for_requests};

#[test]
#[ignore = "needs Kubernetes"]
fn a_trial_of_two_stages_gets_through_a_quota_of_one_pod_and_says_what_it_waits_for() {
    let namespace = Namespace::new("baseline");
    namespace.kubectl("create quota small --hard=pods=1");

    let server = ModelServer::start(diligent);
    let project = Project::new(&server, "sandbox = 'kubernetes'", SOLO);
    project.0.write("pods.json", super::pod_settings(&namespace));
    project.0.write(
        "tasks/two/task.toml",
        format!("[environment]\nimage = '{DOCKER_IMAGE}'\n[tests]\ncommand = 'sh check.sh'"),
    );
    project.0.write("tasks/two/workspace/answer", "broken");
    for stage in ["1", "2"] {
        project.0.write(&format!("tasks/two/stages/{stage}/instruction.md"), "Mend the answer.");
        project.0.write(&format!("tasks/two/stages/{stage}/grading/check.sh"), "grep -q mended answer");
    }

    let mut run = project.start("run sweep.toml --task two --pods pods.json");
    assert_eq!(run.wait_to_say("A sandbox is waiting: the quota "), "`small` is full (pods=1)");
    wait_for_requests(&server, 3);
    Ran::of(run).expect(0);

    let exceptions = r#"["resumed","network not isolated"]"#;
    assert_eq!(
        fields(&project.rows("")[0], "success stages_passed exceptions"),
        format!("true 2 {exceptions}")
    );
    project.run("resume test --repeats 2").expect(2).says("Give --pods");
    project.run("doctor --pods pods.json").expect(0).says("a sealed pod has a network");
    assert_eq!(namespace.pods("").len(), 0);
}
