//! The pages behind the links in mail. Mail scanners open links, so only a POST changes anything.

pub(super) mod share;

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::Path;
use axum::http::StatusCode;
use serde::Serialize;
use serde_json::json;

use crate::model::{Agency, Cadence, Incident, Time};
use crate::notify::{Consent, Deed, Party, Preferences};
use crate::render::{Action, Link, Locale};
use crate::robot::{Declined, Desk, Robot};
use crate::store::IncidentFilter;
use crate::web::answer::{Answer, Refusal, render};
use crate::web::pages::incident::field;
use crate::web::pages::views::{Explained, explained};
use crate::web::{App, evidence};

#[derive(Serialize)]
struct LinkPage<'a> {
    words: BTreeMap<&'static str, String>,
    columns: [String; 2],
    language: &'a str,
    agency: &'a str,
    action: &'static str,
    token: &'a str,
    title: String,
    problem: Option<String>,
    sentence: String,
    asks: bool,
    #[serde(flatten)]
    content: Content<'a>,
}

/// What follows the page's main sentence.
#[derive(Serialize)]
#[serde(untagged)]
enum Content<'a> {
    Nothing {},
    Button {},
    Preferences { preferences: Preferences, hours: (i8, i8) },
    Evidence { evidence: evidence::Files, finding: Box<Explained<'a>>, source: &'a str },
}

/// A link, and what it is about.
struct Opened {
    link: Link,
    agency: Option<Arc<Agency>>,
    incident: Option<Incident>,
}

async fn open(robot: &Robot, action: &str, token: &str) -> Result<Opened, Refusal> {
    let unknown = || Refusal::not_found("link, or it has expired");
    let link =
        robot.store.link(token).await?.filter(|link| link.action.name() == action).ok_or_else(unknown)?;
    let mut incident = match &link.incident {
        Some(id) => Some(robot.store.case(id).await?.ok_or_else(unknown)?.incident),
        None => None,
    };
    // An acknowledgement is of the whole outage, which may outlast the incident that the link was made for.
    if link.action == Action::Acknowledge
        && link.recipient.party() != Party::Agency
        && let Some(ended) = incident.as_ref().filter(|it| !it.is_open())
    {
        let others = IncidentFilter { with: Some(&ended.id), ..IncidentFilter::open() };
        incident = robot
            .store
            .incidents(&others)
            .await?
            .into_iter()
            .find(|it| it.agency != ended.agency)
            .or(incident);
    }
    let agency = link.recipient.agency.as_deref().and_then(|id| robot.setup().config.agency(id).cloned());
    Ok(Opened { link, agency, incident })
}

impl Opened {
    /// Still known when the agency has left the configuration, so that unsubscribing always works.
    fn agency_id(&self) -> &str {
        self.link.recipient.agency.as_deref().unwrap_or_default()
    }

    fn has_ended(&self) -> bool {
        self.incident.as_ref().is_some_and(|incident| !incident.is_open())
    }

    /// `phrase` is the page's main sentence.
    fn page(&self, robot: &Robot, phrase: &str, content: Content) -> Answer {
        let setup = robot.setup();
        let locale = Locale {
            templates: &setup.templates,
            language: self.agency.as_ref().map_or("en", |agency| &agency.language),
        };
        let vendor =
            self.link.recipient.agency.as_ref().and_then(|id| setup.config.vendors.get(id.vendor()?));
        let name = self.agency.as_ref().map(|it| &it.name).or(vendor.map(|it| &it.name));
        let name = name.map_or(self.agency_id(), String::as_str);
        let about = json!({ "agency": name, "address": self.link.recipient.address, "at": self.incident.as_ref().map(|it| it.proof.at.whole_seconds()) });
        let words = [
            "incidents",
            "digests",
            "cadence",
            "weekly",
            "monthly",
            "routes",
            "hours",
            "from",
            "until",
            "save",
            "offline",
            "evidence_gone",
            "download_response",
            "download_schedule",
            "download_ids",
        ];
        let view = LinkPage {
            words: words.into_iter().map(|word| (word, locale.say(&format!("page.{word}")))).collect(),
            columns: [locale.say("table.realtime"), locale.say("table.schedule")],
            language: locale.language,
            agency: name,
            action: self.link.action.name(),
            token: &self.link.token,
            title: locale.say(&format!("button.{}", self.link.action.name())),
            problem: self.incident.as_ref().map(|incident| locale.problem(name, incident)),
            sentence: locale.with(&format!("page.{phrase}"), &about),
            asks: matches!(content, Content::Button {} | Content::Preferences { .. }),
            content,
        };
        render(robot, "link", 2, view)
    }
}

pub(super) async fn show(robot: App, Path((action, token)): Path<(String, String)>) -> Answer {
    let opened = open(&robot, &action, &token).await?;
    match (opened.link.action, &opened.incident) {
        (Action::Evidence, Some(incident)) => {
            let content = Content::Evidence {
                evidence: evidence::describe(&robot, incident).await?,
                finding: Box::new(explained(&incident.finding)),
                source: &incident.source,
            };
            opened.page(&robot, "evidence", content)
        }
        _ if opened.has_ended() => opened.page(&robot, "ended", Content::Nothing {}),
        (Action::Preferences, _) => {
            let key = (opened.agency_id().to_owned().into(), opened.link.recipient.address.clone());
            let chosen =
                robot.store.audience().await?.subscriptions.remove(&key).and_then(|it| it.preferences);
            let preferences =
                chosen.unwrap_or(Preferences::usual(opened.agency.as_ref().and_then(|agency| agency.digest)));
            opened.page(
                &robot,
                "preferences",
                Content::Preferences { hours: preferences.hours.unwrap_or_default(), preferences },
            )
        }
        _ => opened.page(&robot, &action, Content::Button {}),
    }
}

fn preferences(form: &[u8]) -> Result<Preferences, Refusal> {
    let hour =
        |name| field(form, name).map_or(Some(0), |it| it.parse().ok().filter(|hour| (0..24).contains(hour)));
    let (from, until) =
        hour("from").zip(hour("until")).ok_or_else(|| Refusal::bad_request("Hours run from 0 to 23."))?;
    let routes = field(form, "routes").unwrap_or_default();
    Ok(Preferences {
        incidents: field(form, "incidents").is_some(),
        digests: field(form, "digests").is_some(),
        cadence: match field(form, "cadence").as_deref() {
            Some("monthly") => Cadence::Monthly,
            _ => Cadence::Weekly,
        },
        routes: routes
            .split([',', ';'])
            .map(str::trim)
            .filter(|route| !route.is_empty())
            .map(str::to_owned)
            .collect(),
        hours: (from != until).then_some((from, until)),
    })
}

/// Answers in place, with no redirect and whatever the body: RFC 8058 asks that of one-click unsubscribing.
pub(super) async fn act(robot: App, Path((action, token)): Path<(String, String)>, form: Bytes) -> Answer {
    let (opened, store, now) = (open(&robot, &action, &token).await?, &robot.store, Time::now());
    let (agency, address) = (opened.agency_id(), &opened.link.recipient.address);
    let setup = robot.setup();
    let desk = Desk::new(store, &setup.config, Some(address), now);
    match (opened.link.action, &opened.incident) {
        (Action::Subscribe, _) => store.set_consent(agency, address, Consent::Subscribed).await?,
        (Action::Unsubscribe, _) => {
            store.set_consent(agency, address, Consent::Unsubscribed).await?;
            for other in store.other_ids(&setup.config, agency, address).await? {
                store.set_consent(&other, address, Consent::Unsubscribed).await?;
            }
        }
        (Action::Preferences, _) => store.set_preferences(agency, address, &preferences(&form)?).await?,
        (Action::Evidence, _) | (_, None) => {
            return Err(Refusal(StatusCode::METHOD_NOT_ALLOWED, "This page is read-only.".to_owned()));
        }
        _ if opened.has_ended() => return opened.page(&robot, "ended", Content::Nothing {}),
        (Action::Acknowledge, Some(incident)) => {
            let deed = match opened.link.recipient.party() {
                Party::Ops => Deed::Acknowledge,
                Party::Agency => Deed::AgencyAcknowledge,
                Party::Vendor => Deed::VendorAcknowledge,
            };
            desk.act(&incident.id, deed, "", false).await?;
        }
        (Action::Recheck, Some(incident)) => match desk.act(&incident.id, Deed::Recheck, "", false).await {
            Err(Declined::Untimely(_)) => {
                let mut response = opened.page(&robot, "recheck_limited", Content::Nothing {})?;
                *response.status_mut() = StatusCode::TOO_MANY_REQUESTS;
                return Ok(response);
            }
            done => drop(done?),
        },
    }
    opened.page(&robot, &format!("{action}_done"), Content::Nothing {})
}

pub(super) async fn download(
    robot: App,
    Path((action, token, file)): Path<(String, String, String)>,
) -> Answer {
    let Opened { link, incident, .. } = open(&robot, &action, &token).await?;
    let incident =
        incident.filter(|_| link.action == Action::Evidence).ok_or_else(|| Refusal::not_found("file"))?;
    evidence::download(&robot, &incident, &file).await
}
