//! The `local` backend: bubblewrap, showing the host's programs read-only.

use std::{
    fs, io,
    os::unix::{fs::PermissionsExt, process::ExitStatusExt},
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use async_trait::async_trait;
use loopyard_core::{Environment, SandboxKind};
use tokio::{
    io::AsyncReadExt,
    process::{Child, Command},
    time::timeout,
};

use crate::{
    SUPERVISOR_PATH, SandboxError, Template, Workdir,
    backend::{
        Backend, BridgeRoute, Capacity, LAST_WORDS_BYTES, Link, SandboxHandle, Spec, Started, Stream,
        SupervisorExit,
    },
    cgroup::{self, Cgroups, Controller, Group},
    host_settings::{self, NETWORK_FILES},
    overlay::Overlay,
    scratch::{self, Scratch},
    supervisor::messages::CGROUP_PATH,
    supervisors::{self, OWN_ARCHITECTURE},
    template::WORK,
    toolchains::Toolchain,
};

/// The host's programs and libraries.
const PROGRAMS: [&str; 7] = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"];

/// Places among those where people keep projects of their own.
const PROJECTS: [&str; 2] = ["/usr/src", "/usr/local/src"];

const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin";

/// The file in a sandbox's folder that lists its control groups.
const GROUP_LIST: &str = "cgroups";

/// A file in the worker's folder that is mounted over one that must not be seen.
const EMPTY_FILE: &str = "etc/.empty";

/// The quickstart prints the same file.
const APPARMOR_COMMANDS: &str = include_str!("allow_bubblewrap.txt");

/// The supervisor's file in the worker's folder.
const SUPERVISOR_FILE: &str = "supervisor";

/// It leaves an agent's command about a tenth of the weight of a test's, where they share a control group.
const AGENT_NICENESS: &str = "10";

/// How long a supervisor whose stream has closed gets to exit.
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct Local {
    bwrap: PathBuf,
    supervisor: PathBuf,
    cgroups: Cgroups,
    cores: f64,
    hidden: Vec<PathBuf>,
    toolchains: Vec<Toolchain>,
}

impl Local {
    /// `private` are folders that must stay out of sight, even if they lie among the host's programs.
    pub(crate) fn new(
        scratch: &Scratch,
        private: &[PathBuf],
        cgroups: Cgroups,
    ) -> Result<Self, SandboxError> {
        if !cfg!(target_os = "linux") {
            return Err(SandboxError::Unavailable("it needs Linux".into()));
        }
        let path = std::env::var_os("PATH").unwrap_or_default();
        let bwrap =
            std::env::split_paths(&path).map(|folder| folder.join("bwrap")).find(|file| file.is_file());
        let bwrap = bwrap.ok_or_else(|| {
            SandboxError::Unavailable("bubblewrap is not installed. Install the package `bubblewrap`.".into())
        })?;

        let supervisor = scratch.folder().join(SUPERVISOR_FILE);
        fs::write(&supervisor, supervisors::for_architecture(OWN_ARCHITECTURE)?)
            .and_then(|()| fs::set_permissions(&supervisor, fs::Permissions::from_mode(0o755)))
            .map_err(SandboxError::at(&supervisor))?;

        let etc = scratch.folder().join("etc");
        host_settings::write(&etc)
            .and_then(|()| fs::write(scratch.folder().join(EMPTY_FILE), ""))
            .map_err(SandboxError::at(&etc))?;

        let candidates =
            private.iter().cloned().chain(PROJECTS.map(PathBuf::from)).chain(std::env::home_dir());
        let is_shown = |folder: &PathBuf| folder.starts_with("/usr") && folder.components().count() > 2;
        let mut hidden: Vec<_> =
            candidates.filter_map(|folder| folder.canonicalize().ok()).filter(is_shown).collect();
        hidden.sort();
        hidden.dedup_by(|inner, outer| inner.starts_with(outer));

        let cores = std::thread::available_parallelism().map_or(1.0, |cores| cores.get() as f64);
        Ok(Self { bwrap, supervisor, cgroups, cores, hidden, toolchains: Toolchain::of_user() })
    }

    /// The supervisor on the host, which takes the steps that are added to it.
    fn launcher(&self) -> Command {
        let mut launcher = Command::new(&self.supervisor);
        launcher.arg("launch");
        launcher
    }

    fn command(&self, spec: &Spec, folder: &Path, group: &Group, scratch: &Scratch) -> io::Result<Command> {
        let mut command = self.launcher();
        for file in &group.join_files {
            command.arg("join").arg(file);
        }
        if let Workdir::Overlay(template, layer) = &spec.workdir {
            template.mount(layer, folder, &mut command)?;
        }
        command.arg("exec").arg(&self.bwrap);

        let bins: String = self.toolchains.iter().map(|it| format!("{}:", it.bin().display())).collect();
        command.env_clear().env("PATH", bins + SYSTEM_PATH).env("HOME", "/tmp").env("LANG", "C.UTF-8");
        // Without it, bash would look the user up for every command.
        command.env("SHELL", "/bin/sh");

        command.args([
            "--unshare-all",
            "--unshare-user",
            "--uid",
            "1000",
            "--gid",
            "1000",
            "--cap-drop",
            "ALL",
        ]);
        command.args(["--as-pid-1", "--new-session", "--die-with-parent", "--hostname", "sandbox"]);

        self.show_host(&mut command, scratch);
        for path in &spec.hidden {
            if path.is_dir() {
                command.arg("--tmpfs").arg(path).arg("--remount-ro").arg(path);
            } else {
                command.arg("--ro-bind").arg(scratch.folder().join(EMPTY_FILE)).arg(path);
            }
        }
        if spec.network {
            command.arg("--share-net");
            for file in NETWORK_FILES {
                command.args(["--ro-bind-try", file, file]);
            }
        }

        command.args(["--proc", "/proc", "--dev", "/dev"]);
        for (path, place) in writable(spec, folder) {
            command.arg("--bind").arg(path).arg(place);
        }
        for (path, place) in spec.mounts() {
            command.arg("--ro-bind").arg(path).arg(place);
        }
        if let Some(memory) = &group.memory {
            command.arg("--ro-bind").arg(memory).arg(CGROUP_PATH);
        }
        command.arg("--ro-bind").arg(&self.supervisor).arg(SUPERVISOR_PATH);
        command.args(["--remount-ro", "/", "--chdir", "/", SUPERVISOR_PATH]).args(spec.limit_arguments());

        if !self.cgroups.has(Controller::Pids) {
            command.arg("--kernel-processes").arg(spec.kernel_processes().to_string());
        }
        if let Workdir::Template(template) | Workdir::Overlay(template, _) = &spec.workdir {
            command.arg("--dated-from").arg(template.dated_from.to_string());
        }
        if !spec.runs_tests {
            command.args(["--nice", AGENT_NICENESS]);
        }
        Ok(command)
    }

    fn show_host(&self, command: &mut Command, scratch: &Scratch) {
        for path in PROGRAMS {
            match fs::read_link(path) {
                Ok(target) => command.arg("--symlink").arg(target).arg(path),
                Err(_) => command.args(["--ro-bind-try", path, path]),
            };
        }
        for folder in &self.hidden {
            command.arg("--tmpfs").arg(folder).arg("--remount-ro").arg(folder);
        }
        command.arg("--ro-bind").arg(scratch.folder().join("etc")).arg("/etc");
        for folder in host_settings::mounted_folders() {
            command.args(["--ro-bind", folder, folder]);
        }
        for (path, place) in self.toolchains.iter().flat_map(Toolchain::mounts) {
            match fs::read_link(&path) {
                Ok(target) => command.arg("--symlink").arg(target).arg(place),
                Err(_) => command.arg("--ro-bind-try").arg(path).arg(place),
            };
        }
    }

    fn launch(&self, spec: &Spec, folder: &Path, scratch: &Scratch) -> io::Result<Started> {
        for (path, _) in writable(spec, folder) {
            fs::create_dir_all(path)?;
        }
        let group = self.cgroups.create(spec, &folder.join(GROUP_LIST))?;

        // A process group of its own keeps Ctrl-C from reaching it before its work is stored.
        let mut command = self.command(spec, folder, &group, scratch)?;
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0)
            .kill_on_drop(true);

        let mut child = command.spawn()?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        let enclosure = Box::new(BubblewrapProcess {
            child,
            group,
            folder: folder.to_owned(),
            workdir: spec.workdir.clone(),
        });
        Ok(Started::new(
            Link::Stream(Stream { output: Box::pin(output), input: Box::pin(input) }),
            enclosure,
            BridgeRoute::Socket(folder.join("tmp")),
        ))
    }
}

/// The folders that a sandbox can write to: each one's path on the host, and its place inside.
fn writable<'a>(spec: &'a Spec, folder: &Path) -> impl Iterator<Item = (PathBuf, &'a str)> + use<'a> {
    let workspace = match &spec.workdir {
        Workdir::Template(template) => template.files(),
        Workdir::Empty | Workdir::Overlay(..) => folder.join(WORK),
    };
    let filled = spec.filled.map(|place| (folder.join("filled"), place));
    [(folder.join("tmp"), "/tmp"), (workspace, spec.environment.workdir.as_str())].into_iter().chain(filled)
}

#[async_trait]
impl Backend for Local {
    fn kind(&self) -> SandboxKind {
        SandboxKind::Local
    }

    fn caveats(&self) -> Vec<String> {
        if self.cgroups.has(Controller::Cpu) { Vec::new() } else { vec!["`cpus` is not enforced".into()] }
    }

    fn capacity(&self, scratch: &Scratch) -> Option<Capacity> {
        let disk = scratch.free_bytes().unwrap_or(u64::MAX);
        Some(Capacity { cores: self.cores, memory: cgroup::available_memory(), disk })
    }

    async fn fingerprint(&self, _: &Environment) -> Result<String, SandboxError> {
        // What `setup` builds is tied to the system's release, and most often to its Python.
        let release = fs::read_to_string("/etc/os-release").ok();
        let pythons = ["/usr/local/bin/python3", "/usr/bin/python3"].map(|path| fs::canonicalize(path).ok());
        let toolchains: Vec<_> = self.toolchains.iter().map(Toolchain::version).collect();
        Ok(format!("local {} {release:?} {pythons:?} {toolchains:?}", std::env::consts::ARCH))
    }

    async fn has_overlays(&self, spare: Template) -> bool {
        let tried = spare.try_overlay(self.launcher()).await;
        tried.inspect_err(|error| tracing::debug!("cannot try an overlay: {error}")).unwrap_or(false)
    }

    async fn start(&self, spec: &Spec, scratch: &Scratch) -> Result<Started, SandboxError> {
        let folder = scratch.folder().join(&spec.name);
        match self.launch(spec, &folder, scratch) {
            Ok(started) => Ok(started),
            Err(error) => {
                clear(folder).await?;
                Err(SandboxError::lost("starting", error))
            }
        }
    }

    /// A bubble ends with its worker. Its folder and groups go with that worker's scratch folder.
    async fn reap(&self, _: &Scratch) -> Result<usize, SandboxError> {
        Ok(0)
    }
}

/// What to do when bubblewrap does not start.
pub(crate) fn remedy() -> String {
    let setting = fs::read_to_string("/proc/sys/kernel/apparmor_restrict_unprivileged_userns");
    if setting.is_ok_and(|value| value.trim() == "1") {
        return format!(
            "Ubuntu's AppArmor rules deny user namespaces to bubblewrap. To allow them:\n{APPARMOR_COMMANDS}"
        );
    }
    "Bubblewrap needs user namespaces, which the kernel's settings or a container's seccomp profile may deny. \
     Allow them, or use the docker sandbox."
        .into()
}

/// Removes what one sandbox left on the host.
pub(crate) async fn clear(folder: PathBuf) -> Result<(), SandboxError> {
    cgroup::remove(&folder.join(GROUP_LIST))
        .await
        .map_err(|error| SandboxError::lost("being removed", error))?;
    scratch::remove(folder).await
}

struct BubblewrapProcess {
    child: Child,
    group: Group,
    folder: PathBuf,
    /// It keeps the template from being removed under the sandbox.
    workdir: Workdir,
}

#[async_trait]
impl SandboxHandle for BubblewrapProcess {
    fn overlay(&self) -> Option<Overlay> {
        let Workdir::Overlay(template, _) = &self.workdir else { return None };
        Some(Overlay { lower: template.files(), upper: self.folder.join(WORK) })
    }

    async fn autopsy(&mut self) -> SupervisorExit {
        let Ok(Ok(exit)) = timeout(EXIT_TIMEOUT, self.child.wait()).await else {
            return SupervisorExit::default();
        };

        let mut said = Vec::new();
        if let Some(stderr) = self.child.stderr.take()
            && !matches!(
                timeout(EXIT_TIMEOUT, stderr.take(LAST_WORDS_BYTES as u64).read_to_end(&mut said)).await,
                Ok(Ok(_))
            )
        {
            tracing::debug!("cannot read all that bubblewrap said");
        }
        SupervisorExit {
            status: exit.code().or(exit.signal().map(|signal| 128 + signal)).map(i64::from),
            out_of_memory: self.group.ran_out_of_memory(),
            last_words: String::from_utf8_lossy(&said).into_owned(),
        }
    }

    async fn remove(mut self: Box<Self>) -> Result<(), SandboxError> {
        if timeout(EXIT_TIMEOUT, self.child.wait()).await.is_err() {
            self.child.kill().await.map_err(|error| SandboxError::lost("being removed", error))?;
        }
        clear(self.folder).await
    }
}
