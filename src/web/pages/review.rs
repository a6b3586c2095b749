//! The reports that wait for ops, each as it would go.

use axum::Json;
use axum::extract::{Path, Query};
use axum::response::IntoResponse;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::incident::as_a_page;
use crate::model::{Incident, IncidentId, Time};
use crate::notify::{Party, Report, Waiting, waiting};
use crate::robot::{Robot, Setup};
use crate::web::App;
use crate::web::answer::{Answer, Refusal, render};

/// Each is rendered in full.
const PER_PAGE: usize = 50;

pub async fn queue(robot: &Robot) -> anyhow::Result<Vec<Waiting>> {
    let now = Time::now();
    Ok(waiting(&robot.setup().config, &robot.store.ledger(now).await?.0, now))
}

#[derive(Deserialize)]
pub struct Paging {
    #[serde(default)]
    page: usize,
}

#[derive(Serialize)]
struct ReviewPage<'a> {
    total: usize,
    outages: Vec<WaitingOutage<'a>>,
    items: Vec<Item<'a>>,
    page: usize,
    pages: usize,
}

/// Several agencies' reports that can be sent at once.
#[derive(Serialize)]
struct WaitingOutage<'a> {
    id: &'a IncidentId,
    provider: &'a str,
    reports: usize,
    riders: u64,
    has_passed: bool,
}

#[derive(Serialize)]
struct Item<'a> {
    incident: &'a IncidentId,
    agency: &'a str,
    name: &'a str,
    riders: u64,
    reason: &'a str,
    reports: Vec<Preview<'a>>,
}

#[derive(Serialize)]
struct Preview<'a> {
    to: Party,
    address: &'a str,
    subject: String,
    text: String,
}

#[derive(Serialize)]
struct Items<'a> {
    waiting: Vec<Item<'a>>,
}

fn item<'a>(setup: &'a Setup, waiting: &'a Waiting) -> anyhow::Result<Item<'a>> {
    let preview = |report: &'a Report| {
        let outgoing = setup.renderer().report(report)?.outgoing;
        let recipient = &report.recipient;
        anyhow::Ok(Preview {
            to: recipient.party(),
            address: &recipient.address,
            subject: outgoing.subject,
            text: outgoing.text,
        })
    };
    let incident = &waiting.incident;
    Ok(Item {
        incident: &incident.id,
        agency: &incident.agency,
        name: setup.config.name_of(&incident.agency),
        riders: incident.riders_affected(),
        reason: &waiting.reason,
        reports: waiting.reports.iter().map(preview).try_collect()?,
    })
}

fn outages(queue: &[Waiting]) -> Vec<WaitingOutage<'_>> {
    let placed =
        queue.iter().filter_map(|it| Some((it.reports.first()?.shared_outage(&it.incident)?, &it.incident)));
    let groups =
        placed.into_group_map_by(|(outage, _)| &outage.id).into_iter().filter(|(_, group)| group.len() > 1);
    let described = groups.map(|(id, group)| WaitingOutage {
        id,
        provider: group[0].0.provider.as_ref().map_or("one host", |provider| provider.name()),
        reports: group.len(),
        riders: Incident::total(group.iter().map(|(_, it)| *it), Incident::riders_affected),
        has_passed: group.iter().all(|(_, it)| it.proof.has_passed),
    });
    described.sorted_by_key(|it| (std::cmp::Reverse(it.riders), it.id)).collect()
}

pub async fn show(robot: App, Query(paging): Query<Paging>) -> Answer {
    let (setup, queue) = (robot.setup(), queue(&robot).await?);
    let pages = queue.len().div_ceil(PER_PAGE).max(1);
    let page = paging.page.clamp(1, pages);
    let items =
        queue.iter().skip((page - 1) * PER_PAGE).take(PER_PAGE).map(|it| item(&setup, it)).try_collect()?;
    render(
        &robot,
        "review",
        0,
        ReviewPage { total: queue.len(), outages: outages(&queue), items, page, pages },
    )
}

pub async fn json(robot: App) -> Answer {
    let (setup, queue) = (robot.setup(), queue(&robot).await?);
    Ok(Json(Items { waiting: queue.iter().map(|it| item(&setup, it)).try_collect()? }).into_response())
}

/// Its links lead nowhere, since their tokens are only stored when it is sent.
pub async fn report(robot: App, Path((id, nth)): Path<(String, usize)>) -> Answer {
    let queue = queue(&robot).await?;
    let report = queue.iter().find(|it| it.incident.id.as_str() == id).and_then(|it| it.reports.get(nth));
    as_a_page(
        robot
            .setup()
            .renderer()
            .report(report.ok_or_else(|| Refusal::not_found("waiting report"))?)?
            .outgoing,
    )
}
