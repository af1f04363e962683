//! Who may make which call: bearer tokens, their roles, and the check before every service.

use std::{
    collections::HashMap,
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
    sync::Arc,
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
                | "GetEvidence" | "GetTranscript" | "GetDiff" | "SearchTranscripts",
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
            ("loopyard.v1.WorkerService", _) => &[Worker, Admin],
            _ => &[Admin],
        }
    }
}

/// The tokens in a folder, which has a file for each role with a token on each line. It is cheap to clone.
#[derive(Clone)]
pub struct Tokens {
    folder: PathBuf,
    /// By their hashes, so that the time of a lookup tells nothing of a token.
    roles: Arc<RwLock<HashMap<Digest, Role>>>,
}

impl Tokens {
    /// Reads a folder, which must hold at least one token.
    pub fn read(folder: &Path) -> Result<Self, InputError> {
        Ok(Self { folder: folder.to_owned(), roles: Arc::new(RwLock::new(read_roles(folder)?)) })
    }

    /// Reads the folder again. If it has become unfit, the tokens stay as they were.
    pub fn reload(&self) -> Result<(), InputError> {
        let roles = read_roles(&self.folder)?;
        *self.roles.write() = roles;
        Ok(())
    }

    /// The same services, each call of which needs a token of a fitting role.
    pub fn guard(&self, routes: Routes) -> Routes {
        routes.into_axum_router().layer(middleware::from_fn_with_state(self.clone(), admit)).into()
    }

    /// Whether a token may read results.
    pub fn may_read(&self, token: &str) -> bool {
        self.role_of(token).is_some_and(|role| role != Role::Worker)
    }

    fn role_of(&self, token: &str) -> Option<Role> {
        self.roles.read().get(&Digest::of(token.trim())).copied()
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
            let fingerprint = Digest::of(format!("caller {}", token.trim())).to_string()[..8].to_owned();
            return Ok(Caller { role, fingerprint });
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

/// No refusal quotes a line, since that may be a token.
fn read_roles(folder: &Path) -> Result<HashMap<Digest, Role>, InputError> {
    let mut roles = HashMap::new();
    for role in Role::ALL {
        let path = folder.join(role.name());
        let text = match fs::read_to_string(&path) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => continue,
            other => {
                other.map_err(|error| InputError::of(&path, format!("cannot read the tokens: {error}")))?
            }
        };

        let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim));
        for (number, token) in lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#')) {
            let refuse = |flaw: String| InputError::at(&path, number, "", flaw).help(HOW_TO_MAKE_ONE);
            if token.len() < LEAST_TOKEN_BYTES || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
                return Err(refuse(format!(
                    "a token is {LEAST_TOKEN_BYTES} or more ASCII characters, with no space"
                )));
            }
            if let Some(other) = roles.insert(Digest::of(token), role).filter(|other| *other != role) {
                return Err(refuse(format!("this token already has the role {}", other.name())));
            }
        }
    }

    if roles.is_empty() {
        let help =
            format!("Give a folder with files named reader, submitter, worker or admin. {HOW_TO_MAKE_ONE}");
        return Err(InputError::of(folder, "there is no token here").help(help));
    }
    Ok(roles)
}
