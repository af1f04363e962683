//! The supervisor: the first process of every sandbox, which serves one worker over its standard streams.
//!
//! As process 1 it cannot be signalled from inside, it inherits every orphan, and when it exits the
//! kernel ends all the rest. It has one thread, so it needs no process slot that an agent could use up.
//! It uses only the standard library, so that a build script can compile it with one call to `rustc`.
//!
//! Its arguments are pairs. `--memory BYTES` and `--processes COUNT` are the task's limits, and `--nice N` lowers the
//! commands' priority. `--dated-from SECONDS` is the Unix time that files' ages count back from, in place of the start.
//! The rest do what a backend cannot: `--kernel-processes COUNT` sets a resource limit, `--user USER` becomes that
//! user, and `--socket NAME` serves a socket in place of the streams.
//!
//! Started later in the same sandbox, with a word such as `relay` or `bridge` as its first argument, it does that one job.
//! Started on the host with `launch`, it readies a `local` sandbox.

#![allow(unreachable_pub, reason = "the library shares three of these modules")]

mod bridge;
mod command;
mod files;
#[allow(dead_code, reason = "the worker uses the other half")]
mod frames;
mod launch;
mod limits;
mod link;
mod memory;
#[allow(dead_code, reason = "the worker uses the other half")]
mod messages;
mod network;
mod output;
mod processes;
mod socket;
mod sys;
mod tracker;
mod tunnel;
mod user;
mod watch;
mod wrappers;

use std::{
    env,
    ffi::OsStr,
    fs, io,
    os::unix::ffi::OsStrExt,
    path::Path,
    process::ExitCode,
    time::{Duration, SystemTime},
};

use command::{Commands, Terms};
use limits::Limits;
use link::Link;
use messages::{Request, Response};
use tracker::Tracker;
use tunnel::Tunnel;
use user::Account;
use watch::Watch;

/// When the machine runs out of memory, the kernel then kills a sandbox's processes before the worker or the user's own.
const OOM_SCORE_ADJUSTMENT: &str = "1000";

fn main() -> ExitCode {
    // Only the host's paths, which `launch` takes, may not be UTF-8.
    let raw: Vec<_> = env::args_os().skip(1).collect();
    let arguments: Vec<_> = raw.iter().map(|argument| argument.to_string_lossy().into_owned()).collect();
    let done = match arguments.first().map(String::as_str) {
        Some("launch") => launch::launch(&raw[1..]),
        Some("relay") => socket::relay(arguments.get(1).map_or("", String::as_str)),
        Some("bridge") => bridge::over_streams(),
        Some("always") => wrappers::restart(&arguments[1..], false),
        Some("on-failure") => wrappers::restart(&arguments[1..], true),
        Some("offer") => wrappers::offer(&arguments[1..]),
        Some("accept") => wrappers::accept(&arguments[1..]),
        Some("fill-volumes") => wrappers::fill_volumes(&arguments[1..]),
        Some("restrict") => network::restrict(&arguments[1..]),
        _ => serve(&Arguments(arguments)),
    };
    match done {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("supervisor: {error}");
            // The worker blames the sandbox's commands for status 1, and they cannot garble the stream.
            ExitCode::from(if error.kind() == io::ErrorKind::InvalidData { 2 } else { 1 })
        }
    }
}

fn serve(arguments: &Arguments) -> io::Result<()> {
    // Anywhere else, ending a command's descendants could end other people's processes.
    if std::process::id() != 1 {
        return Err(io::Error::other("it must be the first process of a sandbox"));
    }
    let mut link = arguments.value("--socket").map_or_else(Link::over_streams, Link::over_socket)?;
    // Some sandboxing kernels have no such file.
    fs::write("/proc/self/oom_score_adj", OOM_SCORE_ADJUSTMENT).unwrap_or_default();
    let terms = files::furnish_tmp().and_then(|()| arguments.apply());
    sys::refuse_tracing()?;

    // Until a worker has spoken, nobody may be there to hear of an error.
    let (terms, flaw) = terms.map_or_else(|error| (Terms::default(), Some(error)), |terms| (terms, None));
    let limit = |flag| arguments.number(flag).unwrap_or(u64::MAX);
    let mut commands = Commands::new(terms, Limits::new(limit("--memory"), limit("--processes")))?;
    let mut trackers = [Tracker::default(), Tracker::default()];
    let since_epoch = arguments.number("--dated-from").map(Duration::from_secs);
    let origin = since_epoch.map_or_else(SystemTime::now, |time| SystemTime::UNIX_EPOCH + time);
    let first_folder = env::current_dir().unwrap_or_else(|_| "/".into());

    loop {
        let request = commands.idle(&mut link)?;
        if let Some(error) = flaw {
            return Err(error);
        }
        let response = match request {
            Request::Hello => Response::Ready(commands.usage()),
            Request::Dial { targets, timeout_millis } => {
                Response::Paths(network::dial(targets, Duration::from_millis(timeout_millis))?)
            }
            Request::Run(run) => commands.run(&run, &mut link)?,
            // The wait ended by itself while this was on its way.
            Request::Interrupt | Request::Wake => continue,
            Request::Apply { root, entries } => {
                answer(files::apply(path(&root), &entries, origin), |()| Response::Done)
            }
            Request::Track { which, root, skipped, watches_reads } => {
                let tracker = pick(&mut trackers, which);
                *tracker = Tracker::new(path(&root));
                answer(tracker.start(&skipped.into_iter().collect(), watches_reads), |()| Response::Done)
            }
            Request::Survey(root) => {
                trackers[1] = Tracker::new(path(&root));
                Response::Done
            }
            Request::Scan { which, unchanged } => {
                answer(pick(&mut trackers, which).scan(unchanged.into_iter().collect()), Response::Listed)
            }
            Request::List { which, folders } => {
                answer(pick(&mut trackers, which).list(folders), Response::Listed)
            }
            Request::Fetch { which, paths } => {
                answer(pick(&mut trackers, which).fetch(paths), |(entries, more)| Response::Fetched {
                    entries,
                    more,
                })
            }
            Request::Reads => answer(trackers[0].reads(), Response::Paths),
            Request::Read { file, limit } => {
                answer(for_user(&commands.terms, || files::read(path(&file), limit)), Response::Content)
            }
            Request::Write { file, content } => {
                answer(for_user(&commands.terms, || files::write(path(&file), &content)), |()| Response::Done)
            }
            Request::Describe => {
                Response::Content(format!("{}\n{}", first_folder.display(), user::own()).into())
            }
            Request::ActAs(user) => answer(act_as(&mut commands.terms, &user), |()| Response::Done),
            Request::Listen => answer(listen(&mut commands.tunnel), |port| Response::Port(port.into())),
            Request::Launch(run) => commands.launch(&run)?,
            Request::Await { timeout_millis, heartbeat_millis } => {
                commands.follow(Watch::new(timeout_millis, heartbeat_millis), &mut link)?
            }
            Request::Answer { connection, bytes, is_last } => {
                commands.tunnel.iter_mut().for_each(|tunnel| tunnel.answer(connection, &bytes, is_last));
                Response::Done
            }
            Request::Abort => commands.abort()?,
            Request::Bridge(socket) => answer(bridge::over_socket(path(&socket)), |()| Response::Done),
            Request::ImageSettings => {
                Response::Content(env::var(messages::IMAGE_VARIABLE).unwrap_or_default().into())
            }
            Request::Background => answer(processes::background(), Response::Paths),
        };
        link.send(&response)?;
    }
}

fn answer<T>(result: io::Result<T>, response: impl FnOnce(T) -> Response) -> Response {
    result.map_or_else(|error| Response::failed(&error), response)
}

fn pick(trackers: &mut [Tracker; 2], which: u64) -> &mut Tracker {
    &mut trackers[usize::from(which > 0)]
}

fn for_user<T>(terms: &Terms, work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    match &terms.acting {
        Some(account) => account.with_its_rights(work),
        None => work(),
    }
}

fn act_as(terms: &mut Terms, user: &[u8]) -> io::Result<()> {
    let account = Account::find(&String::from_utf8_lossy(user))?;
    // The engine has set root's home, unless the image sets one for everybody.
    let is_roots =
        env::var("HOME").ok().is_none_or(|home| Account::find("0").is_ok_and(|root| root.home == home));
    terms.home = is_roots.then(|| account.home.clone());
    terms.acting = Some(account).filter(|account| (account.uid, account.gid) != (0, 0));
    Ok(())
}

fn listen(tunnel: &mut Option<Tunnel>) -> io::Result<u16> {
    match tunnel {
        Some(open) => open.port(),
        None => tunnel.insert(Tunnel::open()?).port(),
    }
}

fn path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// Flags, each followed by its value.
struct Arguments(Vec<String>);

impl Arguments {
    fn value(&self, flag: &str) -> Option<&str> {
        self.0.as_chunks().0.iter().find(|[name, _]| name == flag).map(|[_, value]| value.as_str())
    }

    fn number(&self, flag: &str) -> Option<u64> {
        self.value(flag)?.parse().ok()
    }

    fn apply(&self) -> io::Result<Terms> {
        let mut terms = Terms { niceness: self.number("--nice").unwrap_or(0) as i32, ..Terms::default() };
        if let Some(count) = self.number("--kernel-processes") {
            sys::limit(sys::RLIMIT_NPROC, count)?;
        }
        if let Some(user) = self.value("--user") {
            let account = Account::find(user)?;
            account.assume()?;
            terms.home = Some(account.home);
        }
        sys::limit(sys::RLIMIT_CORE, 0).map(|()| terms)
    }
}
