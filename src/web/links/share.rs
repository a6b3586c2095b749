//! What a read-only link shows: one agency's scorecard and present state, and a badge. Its token alone says which.

use std::sync::Arc;

use axum::extract::{Path, Query};
use axum::http::header;
use axum::response::IntoResponse;
use serde::Serialize;

use crate::measure::scorecard::Depth;
use crate::model::{Agency, Feed, FeedKind, Time};
use crate::render::{CardView, Grade, Locale};
use crate::robot::Robot;
use crate::store::FeedStatus;
use crate::web::App;
use crate::web::answer::{Answer, Refusal, render};
use crate::web::pages::scorecard::{LanguageQuery, page_links};
use crate::web::pages::views::{Standing, standing};
use crate::web::period::{NavLink, PeriodQuery};

async fn agency_of(robot: &Robot, token: &str) -> Result<Arc<Agency>, Refusal> {
    let share = robot.store.share(token).await?;
    let agency = share.and_then(|share| robot.setup().config.agency(&share.agency).cloned());
    agency.ok_or_else(|| Refusal::not_found("link, or it has been revoked"))
}

#[derive(Serialize)]
struct SharedPage {
    cards: [CardView; 1],
    links: Vec<NavLink>,
    present: Vec<FeedNow>,
}

#[derive(Serialize)]
struct FeedNow {
    kind: String,
    state: String,
    grade: Grade,
}

/// The agency is not shown a fault as its own until that is an incident beyond doubt.
fn feed_now(locale: Locale, feed: &Feed, status: Option<&FeedStatus>, now: Time) -> FeedNow {
    let is_incident =
        status.and_then(|it| it.fault.as_ref()).is_some_and(|fault| fault.incident_since.is_some());
    let (state, grade) = match standing(status, now) {
        Standing::Healthy => ("present.healthy", Grade::Good),
        Standing::Idle => ("present.idle", Grade::Idle),
        Standing::Failing if is_incident => ("present.failing", Grade::Poor),
        _ => ("present.unknown", Grade::Unknown),
    };
    FeedNow { kind: locale.kind(feed.kind), state: locale.say(state), grade }
}

pub async fn show(
    robot: App,
    Path(token): Path<String>,
    Query(period): Query<PeriodQuery>,
    Query(language): Query<LanguageQuery>,
) -> Answer {
    let (agency, setup, now) = (agency_of(&robot, &token).await?, robot.setup(), Time::now());
    let card = robot.store.scorecard(&setup.config, &agency, period.read(now)?, now).await?;
    let statuses = robot.store.statuses(Some(&agency.id)).await?;
    let locale = language.locale(&setup.templates, &agency.language);
    let mut feeds: Vec<_> = agency.feeds.iter().collect();
    feeds.sort_by_key(|feed| feed.kind == FeedKind::Schedule);
    let view = SharedPage {
        cards: [CardView::of(locale, &card)],
        links: page_links(locale, &period, card.window.period, &card.window.zone, now),
        present: feeds.into_iter().map(|feed| feed_now(locale, feed, statuses.get(&feed.id), now)).collect(),
    };
    render(&robot, "scorecard", 1, view)
}

#[derive(Serialize)]
struct Badge {
    title: String,
    label_width: usize,
    value_width: usize,
    label: String,
    value: String,
    grade: Grade,
}

pub async fn badge(
    robot: App,
    Path(token): Path<String>,
    Query(period): Query<PeriodQuery>,
    Query(language): Query<LanguageQuery>,
) -> Answer {
    let (agencies, setup, now) = ([agency_of(&robot, &token).await?], robot.setup(), Time::now());
    let cards =
        robot.store.scorecards(&setup.config, &agencies, period.read(now)?, Depth::Brief, now).await?;
    let card = cards.first().ok_or_else(|| Refusal::not_found("scorecard"))?;
    let locale = language.locale(&setup.templates, &agencies[0].language);
    let ((meaning, value), label) = (locale.headline(card), locale.say("card.badge"));
    let width = |text: &str| text.chars().count() * 7 + 14;
    let badge = Badge {
        title: format!("{meaning}, {}: {value}", locale.period(card.window.period)),
        label_width: width(&label),
        value_width: width(&value),
        label,
        value,
        grade: Grade::of_card(card),
    };
    Ok(([(header::CONTENT_TYPE, "image/svg+xml")], setup.templates.render("web/badge.xml", &badge)?)
        .into_response())
}
