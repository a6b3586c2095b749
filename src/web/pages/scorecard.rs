//! One agency's scorecard as ops see it, with its files and its read-only links.

use axum::Form;
use axum::extract::{Path, Query};
use axum::response::{IntoResponse, Redirect};
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::agency::find;
use super::views::clock;
use crate::measure::scorecard::{Period, Scorecard};
use crate::model::Time;
use crate::render::{CardView, Locale, Templates, days_csv};
use crate::robot::Robot;
use crate::web::App;
use crate::web::answer::{Answer, Refusal, attachment, render};
use crate::web::period::{NavLink, PeriodQuery, period_links};

#[derive(Deserialize)]
pub struct LanguageQuery {
    language: Option<String>,
}

impl LanguageQuery {
    pub fn locale<'a>(&'a self, templates: &'a Templates, usual: &'a str) -> Locale<'a> {
        let asked = self.language.as_deref().filter(|language| templates.speaks(language));
        Locale { templates, language: asked.unwrap_or(usual) }
    }
}

/// To other periods, and to the other language.
pub fn page_links(
    locale: Locale,
    asked: &PeriodQuery,
    shown: Period,
    zone: &TimeZone,
    now: Time,
) -> Vec<NavLink> {
    let mut links = period_links(locale, shown, now.date_in(zone), &format!("&language={}", locale.language));
    let (label, other) = if locale.language == "en" { ("Français", "fr") } else { ("English", "en") };
    links.push(NavLink {
        is_apart: true,
        ..NavLink::new(label, format!("?language={other}&{}", asked.query()))
    });
    links
}

#[derive(Serialize)]
struct ScorecardPage {
    cards: [CardView; 1],
    links: Vec<NavLink>,
    sharing: Sharing,
}

#[derive(Serialize)]
struct Sharing {
    has_public_url: bool,
    shares: Vec<ShareView>,
}

#[derive(Serialize)]
struct ShareView {
    url: String,
    path: String,
    token: String,
    note: String,
    made: String,
}

pub async fn show(
    robot: App,
    Path(id): Path<String>,
    Query(period): Query<PeriodQuery>,
    Query(language): Query<LanguageQuery>,
) -> Answer {
    let (agency, setup, now) = (find(&robot, &id)?, robot.setup(), Time::now());
    let card = robot.store.scorecard(&setup.config, &agency, period.read(now)?, now).await?;
    let (locale, public_url) =
        (language.locale(&setup.templates, &agency.language), &setup.config.web.public_url);
    let shares = robot.store.shares(&agency.id).await?.into_iter().map(|share| ShareView {
        url: format!("{}/{}", public_url.as_deref().unwrap_or_default(), share.path()),
        path: share.path(),
        made: clock(share.created_at),
        token: share.token,
        note: share.note,
    });
    let mut links = vec![NavLink::new("← All", format!("../../scorecards?{}", period.query()))];
    links.extend(page_links(locale, &period, card.window.period, &card.window.zone, now));
    links.push(NavLink::new(
        "Download",
        format!("scorecard.html?language={}&{}", locale.language, period.query()),
    ));
    links.push(NavLink::new("Share", "#share"));
    let sharing = Sharing { has_public_url: public_url.is_some(), shares: shares.collect() };
    render(&robot, "scorecard", 2, ScorecardPage { cards: [CardView::of(locale, &card)], links, sharing })
}

pub async fn file(
    robot: App,
    Path(id): Path<String>,
    Query(period): Query<PeriodQuery>,
    Query(language): Query<LanguageQuery>,
) -> Answer {
    let (agency, setup, now) = (find(&robot, &id)?, robot.setup(), Time::now());
    let card = robot.store.scorecard(&setup.config, &agency, period.read(now)?, now).await?;
    let name = format!("scorecard-{}.html", card.first_day);
    let language = language.locale(&setup.templates, &agency.language).language;
    Ok(attachment(
        &name,
        "text/html; charset=utf-8",
        setup.renderer().scorecard_file(&[card], Some(language))?,
    ))
}

/// The last 90 days, and today.
pub async fn uptime_csv(robot: App, Path(id): Path<String>) -> Answer {
    let (agency, now) = (find(&robot, &id)?, Time::now());
    let period = |zone: &TimeZone| Period::ending(now.date_in(zone), 91);
    let card = robot.store.scorecard(&robot.setup().config, &agency, period, now).await?;
    Ok(attachment("uptime.csv", "text/csv; charset=utf-8", days_csv(&card)?))
}

#[derive(Deserialize)]
pub struct NewShare {
    #[serde(default)]
    note: String,
}

pub async fn share(robot: App, Path(id): Path<String>, Form(form): Form<NewShare>) -> Answer {
    robot.store.add_share(&find(&robot, &id)?.id, &form.note, Time::now()).await?;
    Ok(Redirect::to("scorecard#share").into_response())
}

#[derive(Deserialize)]
pub struct Revocation {
    token: String,
}

pub async fn revoke(robot: App, Path(id): Path<String>, Form(form): Form<Revocation>) -> Answer {
    if !robot.store.revoke_share(&find(&robot, &id)?.id, &form.token).await? {
        return Err(Refusal::not_found("link; it may have been revoked already"));
    }
    Ok(Redirect::to("../scorecard#share").into_response())
}

#[derive(Serialize)]
struct VendorPage {
    cards: [CardView; 1],
    links: Vec<NavLink>,
}

pub async fn vendors_card(robot: &Robot, id: &str, period: &PeriodQuery) -> Result<Scorecard, Refusal> {
    let (setup, now) = (robot.setup(), Time::now());
    let vendor = setup.config.vendors.get(id).ok_or_else(|| Refusal::not_found("vendor"))?;
    let card = robot.store.vendor_scorecard(&setup.config, vendor, period.read(now)?, now).await?;
    card.ok_or_else(|| Refusal::not_found("scorecard, since the vendor provides no feed"))
}

pub async fn of_vendor(
    robot: App,
    Path(id): Path<String>,
    Query(period): Query<PeriodQuery>,
    Query(language): Query<LanguageQuery>,
) -> Answer {
    let (card, setup) = (vendors_card(&robot, &id, &period).await?, robot.setup());
    let locale = language.locale(&setup.templates, "en");
    let links = page_links(locale, &period, card.window.period, &card.window.zone, Time::now());
    render(&robot, "scorecard", 2, VendorPage { cards: [CardView::of(locale, &card)], links })
}
