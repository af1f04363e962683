//! Who may see the pages, and the headers that every answer has.

use std::{net::IpAddr, num::NonZeroUsize, sync::Arc, time::Instant};

use axum::{
    body::to_bytes,
    extract::{Request, State},
    http::{HeaderValue, Method, StatusCode, header, uri::Authority},
    middleware::Next,
    response::{IntoResponse, Redirect, Response},
};
use loopyard_core::Digest;
use loopyard_report::html::POLICY;
use lru::LruCache;
use maud::html;
use parking_lot::{Mutex, MutexGuard};

use crate::{
    address::{ACTIONS, Asked},
    failure::Failure,
    shell::{SIGN_OUT_PATH, Shell},
    visitor::{Admit, Visitor},
};

const COOKIE: &str = "loopyard_session";

/// How many browsers may be signed in at once. One more signs out the one that has been away longest.
const SESSIONS: NonZeroUsize = NonZeroUsize::new(1000).expect("it is not zero");

const MAX_FORM_BYTES: usize = 4096;

#[derive(Clone)]
pub(crate) struct Gate {
    admit: Option<Admit>,
    has_tls: bool,
    /// What the secrets in forms are made from. It is new each time that the process starts.
    key: u128,
    /// A browser sends a cookie to every port of a host, so the cookie names a session, and is not the token itself.
    sessions: Arc<Mutex<LruCache<String, Session>>>,
}

#[derive(Clone)]
struct Session {
    token: String,
    began_at: Instant,
}

pub(crate) async fn admit(State(gate): State<Gate>, request: Request, next: Next) -> Response {
    let mut response = gate.answer(request, next).await;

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

/// A browser tells where a request was made. Another port of this host counts as another site.
fn is_from_another_site(request: &Request) -> bool {
    request.headers().get("sec-fetch-site").is_some_and(|site| site != "same-origin" && site != "none")
}

fn bearer_of(request: &Request) -> Option<&str> {
    let (scheme, token) = request.headers().get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token)
}

fn session_of(request: &Request) -> Option<&str> {
    let cookies = request.headers().get_all(header::COOKIE).iter().filter_map(|value| value.to_str().ok());
    cookies
        .flat_map(|all| all.split(';'))
        .find_map(|cookie| cookie.trim().strip_prefix(COOKIE)?.strip_prefix('='))
}

impl Gate {
    pub(crate) fn new(admit: Option<Admit>, has_tls: bool) -> Self {
        Self { admit, has_tls, key: rand::random(), sessions: Arc::new(Mutex::new(LruCache::new(SESSIONS))) }
    }

    fn sessions(&self) -> MutexGuard<'_, LruCache<String, Session>> {
        self.sessions.lock()
    }

    async fn answer(&self, mut request: Request, next: Next) -> Response {
        let is_post = request.method() == Method::POST;
        let is_action = request.uri().path().starts_with(ACTIONS);
        if is_post && is_from_another_site(&request) {
            return Failure::forbidden("Another site cannot send a form here.").into_response();
        }

        let visitor = match &self.admit {
            None if names_this_machine(&request) => {
                Visitor { access: None, form_secret: self.secret_for("") }
            }
            None => {
                let refusal = "Without tokens, this answers only to localhost or an IP address.";
                return Failure::forbidden(refusal).into_response();
            }
            Some(admit) if is_post && !is_action => return self.sign_in_or_out(request, admit).await,
            Some(admit) => match self.visitor_of(&request, admit) {
                Some(visitor) => visitor,
                None => return form(None, is_action.then_some("/")),
            },
        };
        request.extensions_mut().insert(visitor);
        next.run(request).await
    }

    fn secret_for(&self, credential: &str) -> String {
        Digest::of(Digest::of(format!("{:032x} {credential}", self.key)).to_string()).to_string()
    }

    fn visitor_of(&self, request: &Request, admit: &Admit) -> Option<Visitor> {
        if let Some(token) = bearer_of(request) {
            return Some(Visitor { access: Some(admit(token)?), form_secret: self.secret_for(token) });
        }
        let name = session_of(request)?;
        let session = self.sessions().get(name)?.clone();
        // A token that was revoked and put back is valid again, but whoever had signed in with it is not.
        let access = admit(&session.token).filter(|access| access.since <= session.began_at)?;
        Some(Visitor { access: Some(access), form_secret: self.secret_for(name) })
    }

    /// The form is posted to the page that was asked for, so that signing in leads back there.
    async fn sign_in_or_out(&self, request: Request, admit: &Admit) -> Response {
        if request.uri().path() == SIGN_OUT_PATH {
            session_of(&request).and_then(|session| self.sessions().pop(session));
            return Redirect::to("/").into_response();
        }
        let back =
            request.uri().path_and_query().map_or("", |path| path.as_str()).trim_start_matches(['/', '\\']);
        let back = format!("/{back}");

        let body = to_bytes(request.into_body(), MAX_FORM_BYTES).await.unwrap_or_default();
        let token = Asked::of(&body).text("token").to_owned();
        if admit(&token).is_none() {
            return form(Some("That token is not known, or may not read results."), None);
        }
        let session = format!("{:032x}", rand::random::<u128>());
        self.sessions().put(session.clone(), Session { token, began_at: Instant::now() });

        let cookie = format!(
            "{COOKIE}={session}; Path=/; HttpOnly; SameSite=Lax{}",
            if self.has_tls { "; Secure" } else { "" }
        );
        ([(header::SET_COOKIE, cookie)], Redirect::to(&back)).into_response()
    }
}

/// With no `target`, it is posted to the address that it is shown at.
fn form(flaw: Option<&str>, target: Option<&str>) -> Response {
    let content = html! {
        form.sign-in.sheet method="post" action=[target] {
            h1 { "Sign in" }
            p.faint { "Give a token of the role reader, submitter or admin, from this coordinator's operator." }
            @if let Some(flaw) = flaw { p.notice role="alert" { (flaw) } }
            label { "Token" input type="password" name="token" autocomplete="current-password" required autofocus; }
            button { "Sign in" }
        }
    };
    let page = Shell::plain("Sign in").around(&content);
    (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], page).into_response()
}
