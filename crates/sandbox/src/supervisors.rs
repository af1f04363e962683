//! The statically linked supervisors that this build carries.

use crate::SandboxError;

/// This machine's architecture, as images and Kubernetes name it.
pub(crate) const OWN_ARCHITECTURE: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };

/// One is empty if the build had no target for it.
const AMD64: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/supervisor-x86_64"));
const ARM64: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/supervisor-aarch64"));

/// The supervisor for Linux on an architecture, under either of its names.
pub(crate) fn for_architecture(architecture: &str) -> Result<&'static [u8], SandboxError> {
    let (program, target) = match architecture {
        "amd64" | "x86_64" => (AMD64, "x86_64"),
        "arm64" | "aarch64" => (ARM64, "aarch64"),
        other => {
            return Err(SandboxError::Unavailable(format!(
                "sandboxes run on amd64 and arm64, and not on {other}"
            )));
        }
    };
    if program.is_empty() {
        return Err(SandboxError::Unavailable(format!(
            "this build of Loopyard has no supervisor for Linux on {architecture}. Use a release, or run \
             `rustup target add {target}-unknown-linux-musl` and build it afresh"
        )));
    }
    Ok(program)
}
