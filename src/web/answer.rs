//! Turning values into a page, and failures into a status.

use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use serde::Serialize;

use crate::model::random_token;
use crate::model::text::printable;
use crate::robot::{Declined, Robot};

pub(super) type Answer = Result<Response, Refusal>;

pub(super) struct Refusal(pub StatusCode, pub String);

impl Refusal {
    pub fn not_found(what: &str) -> Self {
        Self(StatusCode::NOT_FOUND, format!("There is no such {what}."))
    }

    pub fn bad_request(problem: impl AsRef<str>) -> Self {
        Self(StatusCode::BAD_REQUEST, printable(problem.as_ref(), 300))
    }
}

/// The cause goes to the log, not to whoever asked.
impl From<anyhow::Error> for Refusal {
    fn from(error: anyhow::Error) -> Self {
        tracing::error!("a page failed: {error:#}");
        Self(
            StatusCode::SERVICE_UNAVAILABLE,
            "feedwatch cannot answer just now; its log says why.".to_owned(),
        )
    }
}

impl From<Declined> for Refusal {
    fn from(declined: Declined) -> Self {
        let status = match declined {
            Declined::Failed(error) => return error.into(),
            Declined::Unknown(_) => StatusCode::NOT_FOUND,
            Declined::Untimely(_) => StatusCode::CONFLICT,
            Declined::Unclear(_) => StatusCode::BAD_REQUEST,
        };
        Self(status, format!("That was not done: {declined}."))
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, self.1 + "\n").into_response()
    }
}

/// A view, with what every page needs.
#[derive(Serialize)]
struct Framed<'a, V> {
    root: String,
    nonce: &'a str,
    #[serde(flatten)]
    view: V,
}

/// `depth` is how many folders deep the page's address is. Links are relative, so that a proxy can add a prefix.
pub(super) fn render(robot: &Robot, template: &str, depth: usize, view: impl Serialize) -> Answer {
    let nonce = random_token();
    let root = if depth == 0 { "./".to_owned() } else { "../".repeat(depth) };
    let html = robot
        .setup()
        .templates
        .render(&format!("web/{template}.html"), &Framed { root, nonce: &nonce, view })?;
    let policy = format!(
        "default-src 'none'; style-src 'unsafe-inline'; img-src data:; script-src 'nonce-{nonce}'; connect-src 'self'; \
         form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    );
    Ok(([(header::CONTENT_SECURITY_POLICY, policy)], Html(html)).into_response())
}

/// `name` is one of ours.
pub(super) fn attachment(name: &str, content_type: &str, body: impl Into<axum::body::Body>) -> Response {
    let disposition = format!("attachment; filename=\"{name}\"");
    (
        [(header::CONTENT_TYPE, content_type.to_owned()), (header::CONTENT_DISPOSITION, disposition)],
        body.into(),
    )
        .into_response()
}
