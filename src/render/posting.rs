//! The values that a webhook's template is given.

use itertools::Itertools;
use serde::Serialize;

use crate::config::Config;
use crate::model::address::shown_host;
use crate::model::text::thousands;
use crate::model::{Blame, Incident, IncidentId, Outline, RuleId, Time};
use crate::notify::{ALERT_LASTS, News, Report, ReportKind};

#[derive(Serialize)]
pub(super) struct Posting<'a> {
    id: &'a str,
    at: Time,
    #[serde(rename = "type")]
    kind: ReportKind,
    subject: &'a str,
    text: &'a str,
    incidents: Vec<PostedIncident<'a>>,
    /// Of the first incident's outage, which for a pager is the only one.
    page: Option<Page<'a>>,
}

#[derive(Serialize)]
struct PostedIncident<'a> {
    #[serde(flatten)]
    outline: Outline<'a>,
    news: Option<News>,
    outage: &'a IncidentId,
}

#[derive(Serialize)]
struct Page<'a> {
    /// The same from the trigger to the resolve.
    key: &'a IncidentId,
    is_resolved: bool,
    summary: String,
    source: String,
    rule: &'a RuleId,
    blame: Blame,
    riders: u64,
    /// Their names, by rank.
    agencies: Vec<&'a str>,
    since: Time,
    ends_at: Time,
    url: Option<String>,
}

fn outage_of<'a>(report: &'a Report, incident: &'a Incident) -> &'a IncidentId {
    report.outages.get(&incident.id).map_or(&incident.id, |outage| &outage.id)
}

fn page<'a>(config: &'a Config, report: &'a Report) -> Option<Page<'a>> {
    let first = &report.items.first()?.incident;
    let (key, is_resolved) = (outage_of(report, first), report.kind() == ReportKind::Closed);
    let incidents = report
        .items
        .iter()
        .map(|item| &item.incident)
        .filter(|it| outage_of(report, it) == key)
        .collect_vec();
    let agencies =
        incidents.iter().unique_by(|it| &it.agency).map(|it| config.name_of(&it.agency)).collect_vec();
    let provider = config.vendors.provider(&first.feed).map(|provider| provider.name().to_owned());
    let source = provider.or_else(|| shown_host(&first.source)).unwrap_or_else(|| first.source.clone());
    let who = match agencies.as_slice() {
        [only] => format!("{only}, {}", first.kind),
        several => format!("{} agencies on {source}", several.len()),
    };
    let riders = Incident::total(incidents.iter().copied(), Incident::riders_affected);
    let ours = if first.blame == Blame::Operator { ", our fault" } else { "" };
    Some(Page {
        key,
        is_resolved,
        summary: format!("{who}: {} ({} riders{ours})", first.finding.rule, thousands(riders)),
        source,
        rule: &first.finding.rule,
        blame: first.blame,
        riders,
        agencies,
        since: incidents.iter().map(|it| it.episode.began).min()?.whole_seconds(),
        ends_at: if is_resolved { report.at } else { report.at + ALERT_LASTS }.whole_seconds(),
        url: config.web.public_url.as_ref().map(|base| format!("{base}/outages/{key}")),
    })
}

impl<'a> Posting<'a> {
    pub fn new(
        config: &'a Config,
        id: &'a str,
        at: Time,
        kind: ReportKind,
        subject: &'a str,
        text: &'a str,
        report: Option<&'a Report>,
    ) -> Self {
        let incidents = report.into_iter().flat_map(|report| {
            let news = report.items.iter().map(|item| (&item.incident, Some(item.news)));
            let all = news.chain(report.also_open.iter().map(|it| (it, None)));
            all.map(|(it, news)| PostedIncident {
                outline: it.outline(),
                news,
                outage: outage_of(report, it),
            })
        });
        let page = report.and_then(|report| page(config, report));
        Self { id, at, kind, subject, text: text.trim_end(), incidents: incidents.collect(), page }
    }
}
