//! Who may make which call: bearer tokens, their roles, and the check before every service.

use std::{
    collections::{HashMap, HashSet},
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
    sync::Arc,
    time::Instant,
};

use axum::{
    extract::{Request, State},
    middleware::{self, Next},
    response::Response,
};
use loopyard_core::{Digest, InputError, text};
use parking_lot::RwLock;
use tonic::{Status, service::Routes};

/// A shorter token could be guessed.
const LEAST_TOKEN_BYTES: usize = 16;

const USER_BYTES: usize = 100;

const HOW_TO_MAKE_ONE: &str = "Write one token a line, such as `openssl rand -hex 32` prints.";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Role {
    Reader,
    Submitter,
    Worker,
    Admin,
}

#[derive(Clone)]
struct Caller {
    role: Role,
    /// It tells tokens apart, and is too short to give one away.
    fingerprint: String,
}

impl Role {
    const ALL: [Self; 4] = [Self::Reader, Self::Submitter, Self::Worker, Self::Admin];

    fn name(self) -> &'static str {
        match self {
            Self::Reader => "reader",
            Self::Submitter => "submitter",
            Self::Worker => "worker",
            Self::Admin => "admin",
        }
    }

    /// The roles that may call a method, the usual one first. One that is not listed is the admin's alone.
    fn admitted_to(path: &str) -> &'static [Self] {
        use Role::*;
        let (service, method) = path.trim_start_matches('/').split_once('/').unwrap_or_default();
        match (service, method) {
            (
                "loopyard.v1.SweepService",
                "GetCatalog" | "GetSweep" | "ListSweeps" | "WatchSweep" | "ListReviews" | "ListWorkers"
                | "ForecastSweep",
            )
            | (
                "loopyard.v1.ResultService",
                "Aggregate" | "Compare" | "Correlate" | "ListTrials" | "GetTrial" | "ListRounds"
                | "GetEvidence" | "GetTranscript" | "GetDiff" | "SearchTranscripts" | "ExportRows",
            )
            | ("loopyard.v1.ScheduleService", "ListSchedules")
            | (
                "grpc.health.v1.Health"
                | "grpc.reflection.v1.ServerReflection"
                | "grpc.reflection.v1alpha.ServerReflection",
                _,
            ) => &[Reader, Submitter, Admin],
            (
                "loopyard.v1.SweepService",
                "SubmitSweep" | "PauseSweep" | "ResumeSweep" | "CancelSweep" | "RetrySweep" | "RegradeSweep"
                | "SubmitSweepFile" | "ReviewTrial" | "ImportSweep" | "RuleTrial" | "StoreScan",
            )
            | ("loopyard.v1.ScheduleService", "PutSchedule" | "DeleteSchedule" | "TriggerSchedule") => {
                &[Submitter, Admin]
            }
            ("loopyard.v1.BlobService", "GetBlob" | "GetBlobs") => &[Reader, Submitter, Worker, Admin],
            ("loopyard.v1.BlobService", "FindMissingBlobs" | "PutBlob" | "PutBlobs") => {
                &[Submitter, Worker, Admin]
            }
            ("loopyard.v1.WorkerService" | "loopyard.v1.BucketService", _) => &[Worker, Admin],
            _ => &[Admin],
        }
    }
}

/// The tokens in a folder, which has a file for each role with a token on each line. It is cheap to clone.
#[derive(Clone)]
pub struct Tokens {
    folder: PathBuf,
    /// By their hashes, so that the time of a lookup tells nothing of a token.
    roles: Arc<RwLock<HashMap<Digest, (Role, Instant)>>>,
}

/// What a token that may read results is good for.
#[derive(Debug, Clone)]
pub struct Rights {
    /// Whether it may change sweeps too.
    pub may_steer: bool,
    /// It tells tokens apart, and is too short to give one away.
    pub fingerprint: String,
    /// Since when the token has been valid without a break.
    pub since: Instant,
}

impl Tokens {
    /// Reads a folder, which must hold at least one token, and nothing that is unfit.
    pub fn read(folder: &Path) -> Result<Self, InputError> {
        let tokens = Self { folder: folder.to_owned(), roles: Arc::default() };
        tokens.reload().map(|()| tokens)
    }

    /// Reads the folder again, and returns the first thing in it that is unfit.
    ///
    /// Only the fit lines are tokens from then on, so that a mistake in a file never keeps a revoked token alive.
    pub fn reload(&self) -> Result<(), InputError> {
        let Reading { roles, unread, flaws } = Reading::of(&self.folder);
        let mut known = self.roles.write();
        known.retain(|token, (role, _)| roles.get(token) == Some(role) || unread.contains(role));
        for (token, role) in roles {
            known.entry(token).or_insert((role, Instant::now()));
        }
        flaws.into_iter().next().map_or(Ok(()), Err)
    }

    /// The same services, each call of which needs a token of a fitting role.
    pub fn guard(&self, routes: Routes) -> Routes {
        routes.into_axum_router().layer(middleware::from_fn_with_state(self.clone(), admit)).into()
    }

    /// What a token is good for, if it may read results.
    pub fn rights(&self, token: &str) -> Option<Rights> {
        let (role, since) = *self.roles.read().get(&Digest::of(token.trim()))?;
        let rights = Rights { may_steer: role != Role::Reader, fingerprint: fingerprint(token), since };
        (role != Role::Worker).then_some(rights)
    }

    fn role_of(&self, token: &str) -> Option<Role> {
        self.roles.read().get(&Digest::of(token.trim())).map(|(role, _)| *role)
    }

    fn check(&self, request: &Request) -> Result<Caller, Status> {
        let header = request.headers().get("authorization").and_then(|value| value.to_str().ok());
        let token = header
            .and_then(|value| value.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let (_, token) =
            token.ok_or_else(|| Status::unauthenticated("this coordinator needs a bearer token"))?;

        let role = self
            .role_of(token)
            .ok_or_else(|| Status::unauthenticated("this coordinator does not know the token"))?;

        let admitted = Role::admitted_to(request.uri().path());
        if admitted.contains(&role) {
            return Ok(Caller { role, fingerprint: fingerprint(token) });
        }
        let (needed, held) = (admitted.first().unwrap_or(&Role::Admin).name(), role.name());
        Err(Status::permission_denied(format!("this needs the role {needed}, and the token has {held}")))
    }
}

async fn admit(State(tokens): State<Tokens>, mut request: Request, next: Next) -> Response {
    match tokens.check(&request) {
        Ok(caller) => {
            request.extensions_mut().insert(caller);
            next.run(request).await
        }
        Err(status) => status.into_http(),
    }
}

/// Whether a call has an admin's token, or came where none is needed.
pub(crate) fn is_operators<T>(request: &tonic::Request<T>) -> bool {
    request.extensions().get::<Caller>().is_none_or(|caller| caller.role == Role::Admin)
}

/// Who makes a call: the user that it names, and which token it has.
pub(crate) fn identity<T>(request: &tonic::Request<T>, user: &str) -> String {
    let user = text::shorten(&text::one_line(user), USER_BYTES);
    match request.extensions().get::<Caller>() {
        Some(caller) => format!("{user} (token {})", caller.fingerprint).trim_start().to_owned(),
        None => user,
    }
}

fn fingerprint(token: &str) -> String {
    Digest::of(format!("caller {}", token.trim())).to_string()[..8].to_owned()
}

/// What a folder of tokens holds now.
#[derive(Default)]
struct Reading {
    roles: HashMap<Digest, Role>,
    /// The roles whose files could not be read for a reason that may pass, such as a lack of descriptors.
    unread: Vec<Role>,
    /// None quotes a line, since that may be a token.
    flaws: Vec<InputError>,
}

impl Reading {
    fn of(folder: &Path) -> Self {
        let (mut reading, mut ambiguous) = (Self::default(), HashSet::new());
        for role in Role::ALL {
            let path = folder.join(role.name());
            let text = reading.text_of(&path, role);

            let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim));
            for (number, token) in lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#')) {
                let (digest, is_fit) = (Digest::of(token), token.bytes().all(|byte| byte.is_ascii_graphic()));
                let flaw = if token.len() < LEAST_TOKEN_BYTES || !is_fit {
                    format!("a token is {LEAST_TOKEN_BYTES} or more ASCII characters, with no space")
                } else if let Some(other) = reading.roles.insert(digest, role).filter(|other| *other != role)
                {
                    ambiguous.insert(digest);
                    format!("this token already has the role {}", other.name())
                } else {
                    continue;
                };
                reading.flaws.push(InputError::at(&path, number, "", flaw).help(HOW_TO_MAKE_ONE));
            }
        }
        reading.roles.retain(|token, _| !ambiguous.contains(token));

        if reading.roles.is_empty() {
            let help = format!(
                "Give a folder with files named reader, submitter, worker or admin. {HOW_TO_MAKE_ONE}"
            );
            reading.flaws.push(InputError::of(folder, "there is no token here").help(help));
        }
        reading
    }

    fn text_of(&mut self, path: &Path, role: Role) -> String {
        let error = match fs::read(path) {
            Ok(bytes) => return String::from_utf8_lossy(&bytes).into_owned(),
            Err(error) => error,
        };
        match error.kind() {
            ErrorKind::NotFound | ErrorKind::NotADirectory => return String::new(),
            ErrorKind::PermissionDenied | ErrorKind::IsADirectory => {}
            _ => self.unread.push(role),
        }
        self.flaws.push(InputError::of(path, format!("cannot read the tokens: {error}")));
        String::new()
    }
}
