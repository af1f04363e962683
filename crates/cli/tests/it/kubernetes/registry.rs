//! Pods whose image is in a registry that has a password, and falters.

use loopyard_testkit::{ModelServer, Namespace, Registry, testbed};
use serde_json::json;

use super::project_in_pods;
use crate::project::{Ran, diligent, fields};

#[test]
#[ignore = "needs Kubernetes"]
fn a_sweep_whose_image_is_in_a_registry_that_falters_and_has_a_password_finishes() {
    let (namespace, registry) = (Namespace::new("baseline"), Registry::start());
    let image = format!("{}/private:1", registry.proxy.address);
    testbed(&["push", &image, Registry::LOGIN]);
    namespace.create(&json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "type": "kubernetes.io/dockerconfigjson",
        "metadata": {"name": "registry"},
        "stringData": {".dockerconfigjson": registry.docker_config()},
    }));
    // The registry is on the first node's loopback address.
    let settings = json!({"imagePullPolicy": "IfNotPresent", "imagePullSecrets": ["registry"], "nodeSelector": {"kubernetes.io/hostname": "n1"}});
    let server = ModelServer::start(diligent);
    let project = project_in_pods(&server, &namespace, &image, settings);

    registry.falter();
    let mut run = project.start("run sweep.toml --pods pods.json --sandbox kubernetes");
    run.wait_patiently();

    Ran::of(run).expect(0);
    assert!(registry.proxy.refusals() > 0);
    assert_eq!(fields(&project.rows("")[0], "verdict attempts"), "passed 1");
}
