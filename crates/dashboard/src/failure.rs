//! A page that cannot be shown.

use axum::{
    http::StatusCode,
    response::{Html, IntoResponse, Response},
};
use loopyard_core::text;
use maud::html;
use tonic::{Code, Status};

use crate::shell::Shell;

pub(crate) type Page = Result<Html<String>, Failure>;

pub(crate) struct Failure(pub(crate) StatusCode, pub(crate) String);

impl Failure {
    pub(crate) fn not_found(message: impl ToString) -> Self {
        Self(StatusCode::NOT_FOUND, message.to_string())
    }

    pub(crate) fn forbidden(message: &str) -> Self {
        Self(StatusCode::FORBIDDEN, message.into())
    }
}

impl From<Status> for Failure {
    fn from(status: Status) -> Self {
        let code = match status.code() {
            Code::NotFound => StatusCode::NOT_FOUND,
            Code::InvalidArgument => StatusCode::BAD_REQUEST,
            Code::FailedPrecondition => StatusCode::CONFLICT,
            Code::PermissionDenied => StatusCode::FORBIDDEN,
            _ => StatusCode::BAD_GATEWAY,
        };
        Self(code, status.message().into())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let title = self.0.canonical_reason().unwrap_or_default();
        let content = html! {
            h1 { (title) }
            p { (text::one_line(&self.1)) }
            p { a href="/" { "Go to the sweeps" } }
        };
        (self.0, Shell::plain(title).around(&content)).into_response()
    }
}
