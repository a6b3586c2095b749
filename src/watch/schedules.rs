//! An agency's schedules together: which are in force, and what each verdict on them leads to.

use std::sync::Arc;
use std::time::Duration;

use super::blame::Attempt;
use super::facts::PollFacts;
use super::hosts::Network;
use super::schedule_feed::ScheduleWatch;
use super::{Effect, Judged, Level, Mode, Watch};
use crate::model::{Time, share};
use crate::schedule::Schedule;

impl Watch {
    pub(super) fn in_force(&self) -> Vec<Arc<Schedule>> {
        self.schedules.iter().filter_map(|it| it.versions.in_force().cloned()).collect()
    }

    pub(super) fn downloads(&self) -> Vec<Option<Attempt>> {
        self.schedules.iter().map(|it| it.downloads.last_afresh).collect()
    }

    pub(super) fn is_loading(&self) -> bool {
        self.schedules.iter().any(ScheduleWatch::is_loading)
    }

    /// Why realtime cannot be judged against the schedule now, if it cannot.
    pub(super) fn schedule_gap(&self, now: Time) -> Option<&'static str> {
        let in_force = || self.schedules.iter().map(|it| it.versions.in_force());
        if self.schedules.is_empty() {
            Some("no schedule is configured")
        } else if self.is_loading() {
            Some("the schedule is still loading")
        } else if in_force().any(|schedule| schedule.is_none()) {
            Some("the schedule is unavailable")
        } else {
            (!in_force().flatten().any(|schedule| schedule.covers(now)))
                .then_some("the schedule does not cover today")
        }
    }

    pub(super) fn choose_versions(&mut self, now: Time, effects: &mut Vec<Effect>) {
        let mut changed = false;
        for schedule in &mut self.schedules {
            changed |= schedule.versions.choose(now, effects);
        }
        if changed {
            let in_force = self.in_force();
            let is_complete = in_force.len() == self.schedules.len();
            for feed in &mut self.feeds {
                feed.use_schedules(&self.agency[feed.index], in_force.clone(), is_complete);
            }
            self.sibling_feeds.forget_runs();
        }
    }

    pub(super) fn judge_schedules(&mut self, now: Time, effects: &mut Vec<Effect>) {
        let (in_force, downloads, schedule_loading) = (self.in_force(), self.downloads(), self.is_loading());
        let all_trips: usize = in_force.iter().map(|schedule| schedule.trip_ids.len()).sum();
        for watch in &mut self.schedules {
            let (mut judgement, notice) =
                watch.judge(&self.agency, self.clock_in_doubt, self.mode == Mode::OneOff, now);
            effects.extend(notice.map(Effect::Notice));
            if judgement.conclusive && !judgement.has_critical() && !watch.has_passed {
                watch.has_passed = true;
                watch.versions.is_unsaved = true;
            }
            // Of several schedules, one speaks only for its own routes.
            let one_of_several = if in_force.len() > 1 { watch.versions.in_force() } else { None };
            if let Some((schedule, finding)) =
                one_of_several.zip(judgement.findings.first_mut().filter(|it| it.is_critical()))
            {
                let routes = schedule.route_ids.iter().take(crate::model::RouteRef::MOST);
                finding.routes = routes
                    .map(|(route, _)| schedule.route_ref(route).cleaned(&self.agency.secrets))
                    .collect();
            }
            let gap = watch.last_judged.replace(now).map(|last| now.since(last));
            let facts = PollFacts {
                agency: &self.agency,
                index: watch.index,
                mode: self.mode,
                now,
                lasted: gap.unwrap_or(Duration::ZERO),
                watching_since: now,
                harmless_until: now,
                body: None,
                losses: None,
                in_service: None,
                portion: one_of_several.and_then(|it| share(it.trip_ids.len(), all_trips)).unwrap_or(1.0),
                weight: 1.0,
                network: if matches!(self.network, Network::Faulty(_)) {
                    self.network
                } else {
                    Network::Sound
                },
                has_clock_error: false,
                has_passed: watch.has_passed,
                most_entities: 0,
                schedule_loading,
                schedules: &in_force,
                downloads: &downloads,
            };
            let outcome = watch.incidents.settle(&mut judgement, &facts, effects);
            let is_counting = outcome.fault.is_some() && watch.incidents.open().next().is_none();
            if std::mem::take(&mut watch.versions.is_unsaved) || is_counting {
                effects.push(Effect::Save { feed: watch.index, state: Box::new(watch.saved()) });
            }
            if watch.is_news(&judgement, outcome.state, now) {
                effects.push(Effect::Judged(Box::new(Judged::new(
                    &facts,
                    &watch.incidents,
                    judgement,
                    outcome,
                    Level::Calm,
                    None,
                ))));
            }
        }
    }
}
