//! Ops' actions on an incident or an outage, and on silences, from a page's form or from the API.

use axum::Json;
use axum::body::Bytes;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect};
use serde::{Deserialize, Serialize};

use super::App;
use super::answer::{Answer, Refusal};
use super::pages::incident::{field, find};
use crate::config::parse_duration;
use crate::model::{FeedKind, Time};
use crate::notify::{Deed, Silence};
use crate::robot::{Declined, Desk, Robot, SilenceRequest};
use crate::store::IncidentFilter;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Request {
    by: Option<String>,
    note: String,
    /// The rest is for a silence.
    agency: Option<String>,
    host: Option<String>,
    feed: Option<FeedKind>,
    from: Option<String>,
    until: Option<String>,
    #[serde(rename = "for")]
    length: Option<String>,
    agency_only: bool,
    reason: String,
}

impl Request {
    fn from_form(form: &[u8]) -> Self {
        Self {
            by: field(form, "by"),
            note: field(form, "note").unwrap_or_default(),
            length: field(form, "for"),
            agency_only: field(form, "agency_only").is_some(),
            reason: field(form, "reason").unwrap_or_default(),
            ..Self::default()
        }
    }

    fn from_json(body: &[u8]) -> Result<Self, Refusal> {
        let body = if body.is_empty() { b"{}" } else { body };
        serde_json::from_slice(body)
            .map_err(|error| Refusal::bad_request(format!("The body must be JSON: {error}")))
    }

    fn silence(&self, target: Option<String>) -> Result<SilenceRequest, Refusal> {
        let time = |text: &Option<String>| {
            text.as_deref().map(str::parse::<Time>).transpose().map_err(Refusal::bad_request)
        };
        Ok(SilenceRequest {
            target,
            host: self.host.as_deref().map(str::parse).transpose().map_err(Refusal::bad_request)?,
            kind: self.feed,
            from: time(&self.from)?,
            until: time(&self.until)?,
            length: self.length.as_deref().map(parse_duration).transpose().map_err(Refusal::bad_request)?,
            agency_only: self.agency_only,
            reason: self.reason.clone(),
        })
    }
}

/// Returns how many incidents or silences it was done to.
async fn perform(
    robot: &Robot,
    id: &str,
    action: &str,
    is_outage: bool,
    request: &Request,
) -> Result<usize, Refusal> {
    let (setup, now, case) = (robot.setup(), Time::now(), find(robot, id).await?);
    let desk = Desk::new(&robot.store, &setup.config, request.by.as_deref(), now);
    let open = || async {
        let all = IncidentFilter { with: Some(id), ..IncidentFilter::open() };
        let open = robot
            .store
            .incidents(&all)
            .await?
            .into_iter()
            .filter(|it| is_outage || it.id == case.incident.id);
        let open: Vec<_> = open.collect();
        if open.is_empty() {
            Err(Refusal::from(Declined::Untimely("the incident has ended")))
        } else {
            Ok(open)
        }
    };
    let deed = match action {
        "acknowledge" => Deed::Acknowledge,
        "unacknowledge" => Deed::Unacknowledge,
        "note" => Deed::Note,
        "send" => Deed::Send,
        "discard" => Deed::Discard,
        "recheck" => Deed::Recheck,
        "silence" => {
            let open = open().await?;
            for incident in &open {
                desk.silence(request.silence(Some(incident.id.to_string()))?).await?;
            }
            return Ok(open.len());
        }
        "unsilence" => {
            let open = open().await?;
            return Ok(desk.lift(|silence| open.iter().any(|it| silence.covers(it, now))).await?);
        }
        _ => return Err(Refusal::not_found("action")),
    };
    Ok(desk.act(id, deed, &request.note, is_outage).await?)
}

async fn from_page(robot: &Robot, id: &str, action: &str, is_outage: bool, form: &[u8]) -> Answer {
    let done = perform(robot, id, action, is_outage, &Request::from_form(form)).await;
    let query = match done {
        Ok(_) if action == "recheck" => "?recheck=asked",
        Err(Refusal(StatusCode::CONFLICT, _)) if action == "recheck" => "?recheck=limited",
        Ok(_) => "",
        Err(refusal) => return Err(refusal),
    };
    let is_from_queue = field(form, "back").is_some_and(|page| page == "review");
    Ok(Redirect::to(&if is_from_queue { "../../review".to_owned() } else { format!("../{id}{query}") })
        .into_response())
}

pub(super) async fn on_incident_page(
    robot: App,
    Path((id, action)): Path<(String, String)>,
    form: Bytes,
) -> Answer {
    from_page(&robot, &id, &action, false, &form).await
}

pub(super) async fn on_outage_page(
    robot: App,
    Path((id, action)): Path<(String, String)>,
    form: Bytes,
) -> Answer {
    from_page(&robot, &id, &action, true, &form).await
}

#[derive(Serialize)]
struct Done {
    count: usize,
}

pub(super) async fn on_incident(
    robot: App,
    Path((id, action)): Path<(String, String)>,
    body: Bytes,
) -> Answer {
    let count = perform(&robot, &id, &action, false, &Request::from_json(&body)?).await?;
    Ok(Json(Done { count }).into_response())
}

pub(super) async fn on_outage(robot: App, Path((id, action)): Path<(String, String)>, body: Bytes) -> Answer {
    let count = perform(&robot, &id, &action, true, &Request::from_json(&body)?).await?;
    Ok(Json(Done { count }).into_response())
}

#[derive(Serialize)]
struct Silences {
    silences: Vec<Silence>,
}

pub(super) async fn silences(robot: App) -> Answer {
    Ok(Json(Silences { silences: robot.store.silences(Time::now()).await? }).into_response())
}

pub(super) async fn add_silence(robot: App, body: Bytes) -> Answer {
    let (request, setup) = (Request::from_json(&body)?, robot.setup());
    let desk = Desk::new(&robot.store, &setup.config, request.by.as_deref(), Time::now());
    Ok((StatusCode::CREATED, Json(desk.silence(request.silence(request.agency.clone())?).await?))
        .into_response())
}

pub(super) async fn lift_silence(robot: App, Path(id): Path<String>, body: Bytes) -> Answer {
    let (request, setup) = (Request::from_json(&body)?, robot.setup());
    let desk = Desk::new(&robot.store, &setup.config, request.by.as_deref(), Time::now());
    match desk.lift(|silence| silence.id == id).await? {
        0 => Err(Refusal::not_found("silence, or it is over")),
        count => Ok(Json(Done { count }).into_response()),
    }
}
