//! The user's own settings of Docker: which engine, with what credentials for registries, and through what proxy.

use std::{
    collections::{BTreeMap, HashMap},
    env, fs,
    path::{Path, PathBuf},
};

use bollard::{API_DEFAULT_VERSION, Docker as Engine, auth::DockerCredentials, errors::Error};
use docker_credential::DockerCredential;
use serde_json::Value;
use sha2::{Digest, Sha256};

const USUAL_SOCKET: &str = "/var/run/docker.sock";

/// The client's own default, for a call that is no stream.
const TIMEOUT_SECONDS: u64 = 120;

/// What Docker keeps the credentials of its own registry under.
const DEFAULT_REGISTRY: &str = "https://index.docker.io/v1/";

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn folder() -> PathBuf {
    variable("DOCKER_CONFIG")
        .map_or_else(|| env::home_dir().unwrap_or_default().join(".docker"), PathBuf::from)
}

fn read_json(path: &Path) -> Value {
    fs::read(path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
}

fn config() -> Value {
    read_json(&folder().join("config.json"))
}

/// The engine that `docker` would use, or where there is no Docker, Podman's.
pub(super) fn engine() -> Result<Engine, Error> {
    if let Some(host) = variable("DOCKER_HOST") {
        return Engine::connect_with_host(&host);
    }
    match variable("DOCKER_CONTEXT").or_else(|| config()["currentContext"].as_str().map(String::from)) {
        Some(context) if !["", "default"].contains(&context.as_str()) => engine_of_context(&context),
        _ if Path::new(USUAL_SOCKET).exists() => Engine::connect_with_host(&format!("unix://{USUAL_SOCKET}")),
        _ => Engine::connect_with_podman_defaults(),
    }
}

fn engine_of_context(name: &str) -> Result<Engine, Error> {
    let (contexts, id) = (folder().join("contexts"), hex::encode(Sha256::digest(name)));
    let context = read_json(&contexts.join("meta").join(&id).join("meta.json"));
    let Some(host) = context["Endpoints"]["docker"]["Host"].as_str() else {
        return Err(std::io::Error::other(format!("there is no Docker context `{name}`")).into());
    };

    let [key, certificate, authority] = ["key.pem", "cert.pem", "ca.pem"]
        .map(|file| contexts.join("tls").join(&id).join("docker").join(file));
    if authority.exists() {
        return Engine::connect_with_ssl(
            host,
            &key,
            &certificate,
            &authority,
            TIMEOUT_SECONDS,
            API_DEFAULT_VERSION,
        );
    }
    Engine::connect_with_host(host)
}

/// The variables of the proxy that `docker` gives its containers.
pub(super) fn proxy() -> BTreeMap<String, String> {
    let config = config();
    let keys = [("HTTP_PROXY", "httpProxy"), ("HTTPS_PROXY", "httpsProxy"), ("NO_PROXY", "noProxy")];
    let value = |key: &str| config["proxies"]["default"][key].as_str().map(String::from);
    keys.into_iter().filter_map(|(name, key)| Some((name.to_owned(), value(key)?))).collect()
}

/// What `docker login` or `podman login` has stored for an image's registry.
pub(super) async fn credentials_for_image(image: &str) -> Option<DockerCredentials> {
    let is_host = |first: &&str| first.contains(['.', ':']) || *first == "localhost";
    let host = image.split_once('/').map(|(first, _)| first).filter(is_host);
    credentials(
        host.filter(|host| !["docker.io", "index.docker.io"].contains(host)).unwrap_or(DEFAULT_REGISTRY),
    )
    .await
}

/// The same for each registry that a Dockerfile may use. A helper takes a while, so no other is asked for.
pub(super) async fn credentials_for_build(dockerfile: &str) -> HashMap<String, DockerCredentials> {
    let mut names: Vec<_> = dockerfile.split(|it: char| it.is_whitespace() || "=\"',".contains(it)).collect();
    names.iter_mut().for_each(|word| *word = word.split('/').next().unwrap_or_default());

    let podman = variable("REGISTRY_AUTH_FILE")
        .or_else(|| Some(format!("{}/containers/auth.json", variable("XDG_RUNTIME_DIR")?)))
        .map(|path| read_json(path.as_ref()));
    let files = [config(), podman.unwrap_or_default()];
    let known =
        files.iter().flat_map(|file| [&file["auths"], &file["credHelpers"]]).filter_map(Value::as_object);
    let hosts = known
        .flat_map(|table| table.keys())
        .map(|key| key.trim_start_matches("https://").trim_end_matches('/'));
    let hosts: Vec<_> = hosts.filter(|host| names.contains(host)).chain([DEFAULT_REGISTRY]).collect();

    let mut found = HashMap::new();
    for host in hosts {
        found.extend(credentials(host).await.map(|credentials| (host.to_owned(), credentials)));
    }
    found
}

/// With none stored, the registry is tried without any, and says if it wants some.
async fn credentials(server: &str) -> Option<DockerCredentials> {
    let known = DockerCredentials { serveraddress: Some(server.into()), ..Default::default() };
    let server = server.to_owned();
    let ask = move || {
        let for_podman = if server == DEFAULT_REGISTRY { "docker.io" } else { &server };
        docker_credential::get_credential(&server)
            .or_else(|_| docker_credential::get_podman_credential(for_podman))
    };
    Some(match tokio::task::spawn_blocking(ask).await.ok()?.ok()? {
        DockerCredential::IdentityToken(token) => DockerCredentials { identitytoken: Some(token), ..known },
        DockerCredential::UsernamePassword(user, password) => {
            DockerCredentials { username: Some(user), password: Some(password), ..known }
        }
    })
}
