//! What is known around one judged poll, and the harm that a critical finding does there.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::blame::Attempt;
use super::{Evidence, Mode, Network};
use crate::measure::Losses;
use crate::model::{Agency, Fault, Feed, FeedIndex, Finding, Harm, RouteRef, ScheduleRef, Time};
use crate::rules::Rule;
use crate::schedule::Schedule;

pub(super) struct PollFacts<'a> {
    pub agency: &'a Agency,
    pub index: FeedIndex,
    pub mode: Mode,
    pub now: Time,
    /// The watched time since the poll before, and since when there has been no break in that.
    pub lasted: Duration,
    pub watching_since: Time,
    /// No fault of this feed can have cost riders anything before this.
    pub harmless_until: Time,
    pub body: Option<&'a Bytes>,
    pub losses: Option<&'a Losses>,
    pub in_service: Option<bool>,
    /// What is lost where runs cannot be counted, of all that the agency has.
    pub portion: f64,
    /// What one of this feed's lost runs costs riders, beside a lost prediction.
    pub weight: f64,
    pub network: Network,
    pub has_clock_error: bool,
    pub has_passed: bool,
    pub most_entities: usize,
    pub schedule_loading: bool,
    pub schedules: &'a [Arc<Schedule>],
    /// One for each schedule feed.
    pub downloads: &'a [Option<Attempt>],
}

impl PollFacts<'_> {
    pub fn feed(&self) -> &Feed {
        &self.agency[self.index]
    }

    pub fn zone(&self) -> Option<&jiff::tz::TimeZone> {
        self.schedules.iter().find_map(|schedule| schedule.zone.as_ref()).or(self.agency.timezone.as_ref())
    }

    pub fn schedule_refs(&self) -> Vec<ScheduleRef> {
        let label =
            |schedule: &Schedule| schedule.label.as_ref().map(|label| self.agency.secrets.redact(label));
        self.schedules
            .iter()
            .map(|it| ScheduleRef {
                hash: it.hash.clone(),
                label: label(it),
                secrets: Some(self.agency.secrets.mark()),
            })
            .collect()
    }

    /// Whether the fault is of a kind that nobody minds out of service, and it is not known that we are in service.
    pub fn is_asleep(&self, fault: &Fault) -> bool {
        !self.in_service.unwrap_or(!self.schedule_loading)
            && Rule::has(&fault.finding.rule, |rule| rule.may_sleep)
    }

    pub fn evidence(&self, finding: &Finding) -> Evidence {
        let response = self.body.and_then(|body| crate::realtime::clean_copy(self.agency, self.feed(), body));
        Evidence { response, ids: finding.ids.clone() }
    }

    pub fn fault(&self, finding: &Finding, has_snapshot: bool) -> Fault {
        let excess = self.losses.and_then(|losses| losses.excess);
        let stopped_at = finding.data_time.map(|time| time.max(self.harmless_until));
        let collapsed_at = finding.collapse.as_ref().map(|collapse| collapse.since.max(self.harmless_until));
        let began = stopped_at
            .or(collapsed_at)
            .or(excess.map(|excess| excess.since))
            .unwrap_or(self.now)
            .min(self.now);
        let mut fault =
            Fault { finding: finding.clone(), harm: self.harm(finding, has_snapshot), began, doubt: None };
        if fault.finding.routes.is_empty() || excess.is_some() {
            fault.finding.routes.clone_from(&fault.harm.routes);
        }
        fault
    }

    fn harm(&self, finding: &Finding, has_snapshot: bool) -> Harm {
        let rule = Rule::of(&finding.rule);
        if self.in_service == Some(false) {
            let share = if rule.is_some_and(|rule| rule.may_sleep) { 0.0 } else { finding.share };
            return Harm { share, riders: 0.0, routes: finding.routes.clone() };
        }
        let portion = self.losses.map_or(self.portion, |losses| losses.portion);
        let lost_to_it = |losses: &Losses| {
            rule.map_or(0, |rule| rule.explains.iter().map(|loss| losses.lost_to(*loss)).sum())
        };
        let cleaned =
            |routes: &[RouteRef]| routes.iter().map(|route| route.cleaned(&self.agency.secrets)).collect();
        let (share, routes) = match self.losses {
            Some(losses)
                if losses.excess.is_some()
                    || !has_snapshot
                    || finding.routes.is_empty() && lost_to_it(losses) > 0 =>
            {
                (losses.share, cleaned(&losses.routes))
            }
            Some(losses) if !losses.displacing.is_empty() => (losses.share, finding.routes.clone()),
            // The runs are served, and riders lose something else: some of their stops, or trips that the schedule lacks.
            _ => (finding.share * portion, finding.routes.clone()),
        };
        // A feed's own `users` are those of its own runs.
        let of_its_users =
            if self.feed().users != self.agency.users && portion > 0.0 { share / portion } else { share };
        let routes = if share >= Harm::EVERYWHERE { Vec::new() } else { routes };
        Harm { share, riders: of_its_users.min(1.0) * self.weight, routes }
    }
}
