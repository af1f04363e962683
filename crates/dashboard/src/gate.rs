//! Who may see the pages, and the headers that every answer has.

use std::{net::IpAddr, num::NonZeroUsize, sync::Arc};

use axum::{
    body::to_bytes,
    extract::{Request, State},
    http::{HeaderValue, Method, StatusCode, header, uri::Authority},
    middleware::Next,
    response::{IntoResponse, Redirect, Response},
};
use loopyard_report::html::POLICY;
use lru::LruCache;
use maud::html;
use parking_lot::{Mutex, MutexGuard};

use crate::{
    Failure, address,
    shell::{SIGN_OUT_PATH, Shell},
};

const COOKIE: &str = "loopyard_session";

/// How many browsers may be signed in at once. One more signs out the one that has been away longest.
const SESSIONS: NonZeroUsize = NonZeroUsize::new(1000).expect("it is not zero");

const MAX_FORM_BYTES: usize = 4096;

/// Tells whether a token may read results. It is asked on every request, so a token can be revoked.
pub type MayRead = Arc<dyn Fn(&str) -> bool + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Gate {
    may_read: Option<MayRead>,
    has_tls: bool,
    /// Each session's token. A browser sends a cookie to every port of a host, so the cookie is not the token itself.
    sessions: Arc<Mutex<LruCache<String, String>>>,
}

pub(crate) async fn admit(State(gate): State<Gate>, request: Request, next: Next) -> Response {
    let mut response = match &gate.may_read {
        None if names_this_machine(&request) => next.run(request).await,
        None => Failure(
            StatusCode::FORBIDDEN,
            "Without tokens, this answers only to localhost or an IP address.".into(),
        )
        .into_response(),
        Some(may_read) if request.method() == Method::POST => gate.sign_in_or_out(request, may_read).await,
        Some(may_read) if gate.token_of(&request).is_some_and(|token| may_read(&token)) => {
            next.run(request).await
        }
        Some(_) => form(None),
    };

    let policy = HeaderValue::from_str(&format!("{POLICY}; frame-ancestors 'none'"));
    let headers = response.headers_mut();
    headers.extend(policy.map(|policy| (header::CONTENT_SECURITY_POLICY, policy)));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

/// Another site could otherwise point a name of its own at this machine, and have a browser read the pages for it.
fn names_this_machine(request: &Request) -> bool {
    let named =
        request.headers().get(header::HOST).and_then(|host| host.to_str().ok()?.parse::<Authority>().ok());
    named.as_ref().or(request.uri().authority()).is_some_and(|authority| {
        let host = authority.host();
        host == "localhost"
            || host.ends_with(".localhost")
            || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
    })
}

fn session_of(request: &Request) -> Option<&str> {
    let cookies = request.headers().get_all(header::COOKIE).iter().filter_map(|value| value.to_str().ok());
    cookies
        .flat_map(|all| all.split(';'))
        .find_map(|cookie| cookie.trim().strip_prefix(COOKIE)?.strip_prefix('='))
}

impl Gate {
    pub(crate) fn new(may_read: Option<MayRead>, has_tls: bool) -> Self {
        Self { may_read, has_tls, sessions: Arc::new(Mutex::new(LruCache::new(SESSIONS))) }
    }

    fn sessions(&self) -> MutexGuard<'_, LruCache<String, String>> {
        self.sessions.lock()
    }

    fn token_of(&self, request: &Request) -> Option<String> {
        let header = request
            .headers()
            .get(header::AUTHORIZATION)
            .and_then(|value| value.to_str().ok()?.split_once(' '));
        let bearer = header
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map(|(_, token)| token.to_owned());
        bearer.or_else(|| self.sessions().get(session_of(request)?).cloned())
    }

    /// The form is posted to the page that was asked for, so that signing in leads back there.
    async fn sign_in_or_out(&self, request: Request, may_read: &MayRead) -> Response {
        if request.uri().path() == SIGN_OUT_PATH {
            session_of(&request).and_then(|session| self.sessions().pop(session));
            return Redirect::to("/").into_response();
        }
        let back =
            request.uri().path_and_query().map_or("", |path| path.as_str()).trim_start_matches(['/', '\\']);
        let back = format!("/{back}");

        let body = to_bytes(request.into_body(), MAX_FORM_BYTES).await.unwrap_or_default();
        let Some(token) = address::parameters(&body).remove("token").filter(|token| may_read(token)) else {
            return form(Some("That token is not known, or may not read results."));
        };
        let session = format!("{:032x}", rand::random::<u128>());
        self.sessions().put(session.clone(), token);

        let cookie = format!(
            "{COOKIE}={session}; Path=/; HttpOnly; SameSite=Lax{}",
            if self.has_tls { "; Secure" } else { "" }
        );
        ([(header::SET_COOKIE, cookie)], Redirect::to(&back)).into_response()
    }
}

fn form(flaw: Option<&str>) -> Response {
    let content = html! {
        form.sign-in.sheet method="post" {
            h1 { "Sign in" }
            p.faint { "Give a token of the role reader, submitter or admin, from this coordinator's operator." }
            @if let Some(flaw) = flaw { p.notice role="alert" { (flaw) } }
            label { "Token" input type="password" name="token" autocomplete="current-password" required autofocus; }
            button { "Sign in" }
        }
    };
    let page =
        Shell { title: "Sign in", trail: Vec::new(), is_live: false, has_gate: false }.around(&content);
    (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], page).into_response()
}
