//! The decision to send: a pure function of the ledger and the time, which also says why it waits.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use itertools::Itertools;

use super::addressee::{Addressee, addressees, of_vendor};
use super::clearance::{MAIL_IS_OFF, room_at};
use super::holds::{Gate, NEVER_PASSED};
use super::outage::{Outages, place_new};
use super::silence::new_maintenance;
use super::{Clearance, Item, Ledger, Letter, News, Party, Report, Silence, Told};
use crate::config::{Config, Vendor};
use crate::model::{Agency, AgencyMail, Blame, Incident, IncidentId, Notice, Time, Topic};

#[derive(Default)]
pub struct Plan {
    pub reports: Vec<Report>,
    /// For each open incident that its agency has not heard of, the reason.
    pub waiting: BTreeMap<IncidentId, String>,
    /// Those of them that ops can send or discard.
    pub in_review: BTreeSet<IncidentId>,
    /// What the ledger has to gain: the outage of each new incident, and maintenance that has begun.
    pub outages: BTreeMap<IncidentId, IncidentId>,
    pub silences: Vec<Silence>,
    /// The keys of the notices that are dealt with.
    pub notices_done: Vec<String>,
    /// Whether the daily limit keeps everything from every one of ops.
    pub ops_are_at_limit: bool,
    /// When to plan again if nothing changes.
    pub next: Option<Time>,
}

/// `then` is given the ledger as it will be once the new outages and silences are in it.
fn with_planner<T>(config: &Config, ledger: &Ledger, now: Time, then: impl FnOnce(Planner) -> T) -> T {
    let plan = Plan {
        outages: place_new(config, ledger),
        silences: new_maintenance(config, ledger, now),
        ..Plan::default()
    };
    let mut ledger = std::borrow::Cow::Borrowed(ledger);
    if !plan.outages.is_empty() || !plan.silences.is_empty() {
        ledger.to_mut().outages.extend(plan.outages.clone());
        ledger.to_mut().silences.extend(plan.silences.clone());
    }
    let ranked: Vec<_> = ledger.incidents.values().sorted_by(|a, b| Incident::by_rank(a, b)).collect();
    then(Planner {
        config,
        ledger: &ledger,
        now,
        outages: Outages::new(config, &ledger, &ranked),
        agencies: config.agencies.iter().map(|it| (it.id.as_str(), &**it)).collect(),
        ranked,
        spent: ledger.spent.clone(),
        next: Cell::default(),
        plan,
    })
}

pub fn plan(config: &Config, ledger: &Ledger, now: Time) -> Plan {
    with_planner(config, ledger, now, |mut planner| {
        planner.tell_everyone();
        Plan { next: planner.next.get(), ..planner.plan }
    })
}

/// An incident whose first reports wait for ops.
pub struct Waiting {
    pub incident: Incident,
    pub reason: String,
    /// As they would go, were it sent by itself now: the agency's, and then the vendor's.
    pub reports: Vec<Report>,
}

/// The queue for review, ranked.
pub fn waiting(config: &Config, ledger: &Ledger, now: Time) -> Vec<Waiting> {
    with_planner(config, ledger, now, |mut planner| {
        planner.tell_everyone();
        let describe = |incident: &&Incident| {
            let report = |addressee: Addressee| {
                let item = Item {
                    incident: (*incident).clone(),
                    news: News::Opened,
                    earlier: planner.told(&addressee, incident).cloned(),
                };
                planner.complete(Report {
                    invites: addressee.is_stranger,
                    ..Report::new(now, addressee.recipient, vec![item])
                })
            };
            let reports = planner.first_readers(incident).into_iter().map(report).collect();
            Some(Waiting {
                incident: (*incident).clone(),
                reason: planner.plan.waiting.get(&incident.id)?.clone(),
                reports,
            })
        };
        planner
            .ranked
            .iter()
            .filter(|it| planner.plan.in_review.contains(&it.id))
            .filter_map(describe)
            .collect()
    })
}

pub(super) struct Planner<'a> {
    pub config: &'a Config,
    pub ledger: &'a Ledger,
    pub now: Time,
    pub outages: Outages<'a>,
    agencies: HashMap<&'a str, &'a Agency>,
    ranked: Vec<&'a Incident>,
    /// As in the ledger, with the reports planned so far.
    spent: BTreeMap<String, Vec<Time>>,
    next: Cell<Option<Time>>,
    plan: Plan,
}

impl<'a> Planner<'a> {
    pub fn wake_at(&self, time: Time) {
        self.next.set(Some(self.next.get().map_or(time, |next| next.min(time))));
    }

    pub fn mail_of(&self, incident: &Incident) -> AgencyMail {
        self.agencies.get(incident.agency.as_str()).map_or(AgencyMail::Off, |agency| agency.mail)
    }

    fn told(&self, addressee: &Addressee, incident: &Incident) -> Option<&'a Told> {
        self.ledger.told.get(&(incident.id.clone(), addressee.recipient.key()))
    }

    /// Keeps each outage's incidents together, the outage with the worst first.
    fn by_outage(&self, incidents: impl Iterator<Item = &'a Incident>) -> Vec<Vec<&'a Incident>> {
        let groups = incidents.into_group_map_by(|it| self.ledger.outage_of(it));
        groups.into_values().sorted_by(|a, b| Incident::by_rank(a[0], b[0])).collect()
    }

    fn tell_everyone(&mut self) {
        let (config, ledger) = (self.config, self.ledger);
        let (own_failures, changes): (Vec<_>, Vec<_>) =
            ledger.notices.iter().partition(|it| matches!(it.topic, Topic::OwnFailure { .. }));
        config.vendors.list.iter().for_each(|vendor| self.tell_vendor(vendor));
        let theirs = self.ranked.iter().copied().filter(|incident| incident.blame == Blame::Agency);
        let mut by_agency = theirs.into_group_map_by(|incident| incident.agency.as_str());

        // An address that serves several agencies spends its daily limit on the most riders.
        let rank = |agency: &Agency| by_agency.get(agency.id.as_str()).map(|incidents| incidents[0].rank());
        let concerned = config.agencies.iter().filter(|agency| !changes.is_empty() || rank(agency).is_some());
        for agency in concerned.sorted_by_key(|agency| std::cmp::Reverse(rank(agency))) {
            let incidents = by_agency.remove(agency.id.as_str()).unwrap_or_default();
            let is_theirs = |it: &&Notice| matches!(&it.topic, Topic::ScheduleChange { agency: id, .. } if *id == agency.id);
            let notices: Vec<_> = changes.iter().copied().filter(is_theirs).collect();
            if !incidents.is_empty() || !notices.is_empty() {
                self.tell_agency(agency, &incidents, &notices);
            }
        }
        self.tell_ops(&own_failures);
        self.plan.notices_done = ledger.notices.iter().map(|notice| notice.key.clone()).collect();
    }

    fn tell_ops(&mut self, own_failures: &[&Notice]) {
        let ops = addressees(self.config, self.ledger, None);
        let is_at_limit = |it: &Addressee| {
            let spent = self.ledger.spent.get(&it.recipient.allowance_key());
            spent.and_then(|spent| room_at(self.config, &it.recipient, spent)).is_some_and(|at| self.now < at)
        };
        self.plan.ops_are_at_limit = !ops.is_empty() && ops.iter().all(is_at_limit);
        for addressee in ops {
            let webhook = self.config.ops.webhook(&addressee.recipient.address);
            let passes = |incident: &&Incident| {
                let is_known = self.told(&addressee, incident).is_some_and(|told| !told.ended);
                is_known
                    || webhook.is_none_or(|it| {
                        it.blame.contains(&incident.blame)
                            && (it.format.is_pager() || self.outages.of(incident).riders >= it.min_riders)
                    })
            };
            let incidents: Vec<_> = self.ranked.iter().copied().filter(passes).collect();
            match webhook.filter(|it| it.format.is_pager()) {
                Some(pager) => self
                    .by_outage(incidents.into_iter())
                    .iter()
                    .for_each(|it| self.page(&addressee, pager, it)),
                None => drop(self.tell(&addressee, &incidents)),
            }
            if webhook.is_none_or(|it| it.takes_notices()) {
                self.pass_on(&addressee, own_failures);
            }
        }
    }

    fn tell_vendor(&mut self, vendor: &Vendor) {
        let is_its = |it: &&Incident| {
            it.blame == Blame::Agency
                && self.config.vendors.of_feed(&it.feed).is_some_and(|own| own.id == vendor.id)
                && self.mail_of(it) != AgencyMail::Off
        };
        let outages = self.by_outage(self.ranked.iter().copied().filter(is_its));
        for addressee in of_vendor(self.config, self.ledger, vendor) {
            for outage in &outages {
                self.tell(&addressee, outage);
            }
        }
    }

    /// An address that the vendor lists hears as the vendor, and not once more for each agency.
    fn hears_as_vendor(&self, addressee: &Addressee, incident: &Incident) -> bool {
        let vendor = self.config.vendors.of_feed(&incident.feed);
        vendor.is_some_and(|it| it.subscribers.contains(&addressee.recipient.address))
            && self.told(addressee, incident).is_none_or(|told| told.ended)
    }

    /// Those outside ops who would get a first report, were nothing to hold it.
    fn first_readers(&self, incident: &Incident) -> Vec<Addressee> {
        let Some(agency) =
            self.agencies.get(incident.agency.as_str()).filter(|it| it.mail != AgencyMail::Off)
        else {
            return Vec::new();
        };
        let mut readers = addressees(self.config, self.ledger, Some(agency));
        readers.retain(|it| !self.hears_as_vendor(it, incident));
        let vendor = self.config.vendors.of_feed(&incident.feed);
        readers.extend(vendor.into_iter().flat_map(|vendor| of_vendor(self.config, self.ledger, vendor)));
        readers.retain(|it| {
            it.preferences.concerns(incident) && self.told(it, incident).is_none_or(|told| told.ended)
        });
        readers
    }

    fn tell_agency(&mut self, agency: &Agency, incidents: &[&'a Incident], notices: &[&Notice]) {
        let (addressees, planned) =
            (addressees(self.config, self.ledger, Some(agency)), self.plan.reports.len());
        let mut delay = None;
        for addressee in &addressees {
            let own: Vec<_> =
                incidents.iter().copied().filter(|it| !self.hears_as_vendor(addressee, it)).collect();
            delay = self.tell(addressee, &own).or(delay);
            if !addressee.is_stranger {
                self.pass_on(addressee, notices);
            }
        }
        for incident in incidents.iter().filter(|incident| incident.is_open()) {
            let mut about_it = self.ledger.told_of(incident);
            let has_heard =
                about_it.any(|it| it.recipient.party() == Party::Agency && !it.ended && !it.was_refused);
            let mut told_now = self.plan.reports[planned..].iter().flat_map(|report| &report.items);
            if !has_heard && !told_now.any(|item| item.incident.id == incident.id) {
                let (reason, is_in_review) = self.reason_to_wait(agency, &addressees, incident, delay);
                self.plan.waiting.insert(incident.id.clone(), reason);
                self.plan.in_review.extend(is_in_review.then(|| incident.id.clone()));
            }
        }
    }

    /// With whether ops can end the wait by sending the report.
    fn reason_to_wait(
        &self,
        agency: &Agency,
        addressees: &[Addressee],
        incident: &Incident,
        delay: Option<&str>,
    ) -> (String, bool) {
        if let Some(reason) = self.hold(incident, Party::Agency) {
            return (reason, false);
        }
        let has_readers = !self.first_readers(incident).is_empty();
        let is_unproven = !incident.proof.has_passed && !self.is_released(incident);
        let reason = match self.gate(incident) {
            _ if agency.mail == AgencyMail::Off => MAIL_IS_OFF,
            Some(Gate::Discarded { by }) => return (format!("{by} discarded the report"), false),
            Some(Gate::Review(reason)) if has_readers || is_unproven => {
                return (reason.to_owned(), has_readers);
            }
            _ if agency.contacts.is_empty() && agency.subscribers.is_empty() => {
                "the agency has no contacts or subscribers"
            }
            _ if addressees.is_empty() => {
                "no recipient: each contact has had their one report, has unsubscribed, or is suspended"
            }
            _ if is_unproven && addressees.iter().all(|it| it.is_stranger) => {
                return (NEVER_PASSED.to_owned(), true);
            }
            _ if addressees.iter().all(|it| self.hears_as_vendor(it, incident)) => {
                "its only recipients hear as its vendor"
            }
            _ if !addressees.iter().any(|it| it.preferences.concerns(incident)) => {
                "no subscriber has chosen these routes, or incidents at all"
            }
            _ if addressees.iter().filter_map(|it| self.told(it, incident)).any(|told| told.was_refused) => {
                "the mail server refused the report; another follows when a reminder is due"
            }
            _ => delay.unwrap_or("other incidents may follow in a moment"),
        };
        (reason.to_owned(), false)
    }

    /// Plans the reader's report, if one is due. Returns the reason for any delay that is worth naming.
    fn tell(&mut self, addressee: &Addressee, incidents: &[&Incident]) -> Option<&'static str> {
        let (now, mail) = (self.now, &self.config.mail);
        let last_sent =
            self.ledger.sent.get(&addressee.recipient.key()).and_then(|times| times.last().copied());
        let (mut items, mut also_open, mut due, mut heard) =
            (Vec::new(), Vec::new(), None::<Time>, HashMap::new());
        for &incident in incidents {
            let told = self.told(addressee, incident);
            let heard = *heard
                .entry(self.ledger.outage_of(incident))
                .or_insert_with(|| self.heard(addressee, incident));
            let news = self.news(addressee, incident, told, heard);
            if let Some((news, ready)) = news {
                // Reminders of many incidents must not add up to a stream.
                let alone = match last_sent {
                    Some(last) if news == News::Reminder => ready.max(last + mail.first_reminder),
                    _ => ready,
                };
                due = Some(due.map_or(alone, |due| due.min(alone)));
            }
            let may_join = |(news, ready): &(News, Time)| match news {
                News::Reminder => *ready <= now,
                News::Opened if told.is_some_and(|told| told.was_refused) => *ready <= now,
                _ => *news == News::Closed || told.is_none_or(|told| told.at + mail.min_gap <= now),
            };
            match news.filter(may_join) {
                Some((news, _)) => items.push((incident, news, told)),
                None if incident.is_open() && told.is_some_and(|told| !told.ended) => {
                    also_open.push(incident)
                }
                None => {}
            }
        }
        if now < due? {
            self.wake_at(due?);
            return None;
        } else if items.is_empty() {
            return None;
        }
        let items = items.into_iter().map(|(it, news, told)| Item {
            incident: it.clone(),
            news,
            earlier: told.cloned(),
        });
        self.submit(Report {
            also_open: also_open.into_iter().cloned().collect(),
            invites: addressee.is_stranger,
            ..Report::new(now, addressee.recipient.clone(), items.collect())
        })
    }

    /// Adds what the report's incidents have to do with others.
    fn complete(&self, mut report: Report) -> Report {
        for incident in report.items.iter().map(|item| &item.incident).chain(&report.also_open) {
            report.outages.insert(incident.id.clone(), self.outages.of(incident).clone());
            report.in_review.extend(self.plan.in_review.get(&incident.id).cloned());
        }
        if report.recipient.party() != Party::Ops {
            let first =
                report.items.iter().filter(|item| item.earlier.as_ref().is_none_or(|told| told.ended));
            let unreviewed = first.filter(|item| !self.is_released(&item.incident));
            report.unreviewed = unreviewed.map(|item| item.incident.agency.clone()).collect();
        }
        if report.recipient.party() != Party::Agency
            && let Some(lead) = report.lead()
        {
            let (key, companions) = (report.recipient.key(), self.outages.companions(&lead.incident));
            let told = companions.iter().filter_map(|it| self.ledger.told.get(&(it.id.clone(), key.clone())));
            let told: Vec<_> = told.filter(|it| !it.was_refused).sorted_by_key(|it| it.at).collect();
            let threads = told.iter().map(|it| &it.thread).unique().take(10);
            report.follows = threads.chain(told.last().map(|it| &it.latest)).cloned().collect();
        }
        report
    }

    /// Returns the reason, if it may not go now.
    pub fn submit(&mut self, report: Report) -> Option<&'static str> {
        let report = self.complete(report);
        let spent = self.spent.entry(report.recipient.allowance_key()).or_default();
        let letter =
            Letter { recipient: &report.recipient, kind: report.kind(), envelope: &report.envelope() };
        match letter.clearance(self.config, self.ledger, spent, self.now) {
            Clearance::Go => {
                spent.push(self.now);
                self.plan.reports.push(report);
                None
            }
            Clearance::Wait { until, reason } => {
                self.wake_at(until);
                Some(reason)
            }
            Clearance::Never(reason) => Some(reason),
        }
    }

    /// A notice does not go out of date, so it is queued at once, and waits in the outbox if it must.
    fn pass_on(&mut self, addressee: &Addressee, notices: &[&Notice]) {
        if !notices.is_empty() {
            let notices = notices.iter().copied().cloned().collect();
            self.plan
                .reports
                .push(Report { notices, ..Report::new(self.now, addressee.recipient.clone(), Vec::new()) });
        }
    }
}
