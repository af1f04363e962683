//! Sandboxes: places where commands run with no network, no home and no keys.
//!
//! A backend only starts the supervisor and removes what it made. All else goes over one open stream
//! to that supervisor, and so behaves alike in every backend.

mod absent;
mod addresses;
mod admission;
mod archive;
mod backend;
mod cgroup;
mod channel;
mod docker;
mod entries;
mod error;
mod host_settings;
mod ignore;
mod image_settings;
mod images;
mod kubernetes;
mod local;
mod mirror_files;
mod mirrors;
mod network;
mod network_check;
mod opening;
mod options;
mod overlay;
mod reconnection;
mod sandbox;
mod sandboxes;
mod scratch;
mod secrets;
mod supervisors;
mod task_secrets;
mod template;
mod toolchains;
mod workspace;

#[path = "../supervisor"]
#[allow(dead_code, unreachable_pub, reason = "the supervisor uses the other half")]
mod supervisor {
    pub mod files;
    pub mod frames;
    pub mod messages;
}

pub use self::ignore::{IgnoreRules, ignore_patterns, is_compiled};
pub use admission::{Company, Reservation};
pub use backend::Purpose;
pub use error::{Refused, SandboxError, Shortage};
pub use image_settings::ImageSettings;
pub use images::{ImageFacts, load_image};
pub use kubernetes::PodSettings;
pub use network::{
    connector::{Connection, Connector},
    gate::Judge,
};
pub use options::Options;
pub use sandbox::{
    Command, Exit, FileAges, HttpAnswer, HttpRequest, Listed, NOW, Output, ProgramEvent, Sandbox, Scan,
    Tracked,
};
pub use sandboxes::Sandboxes;
pub use secrets::{SecretSearch, Secrets};
pub use task_secrets::TaskSecrets;
pub use template::{Template, Workdir};
pub use workspace::{Contents, Workspace};

const _: () = assert!(supervisor::messages::CHUNK_BYTES == loopyard_core::StoredFile::CHUNK_BYTES);

/// Where a sandbox has the supervisor.
pub const SUPERVISOR_PATH: &str = supervisor::messages::SUPERVISOR_PATH;

/// Where a sandbox has what `setup` left.
pub const ENV_PATH: &str = "/env";

/// Where a sandbox has an outside agent's installation.
pub const AGENT_PATH: &str = "/agent";
