//! The schedule feeds: putting the right version in force, and judging it as time passes.

use std::sync::Arc;
use std::time::Duration;

use super::{Effect, Judged, Level, Mode, Surroundings, Watch};
use crate::model::{Notice, Time, Topic};
use crate::rules::{ScheduleScene, ScheduleState, judge_schedule, named};

/// An unchanged verdict is still passed on this often, to show that it is current.
const REPEAT_EVERY: Duration = Duration::from_mins(5);

impl Watch {
    pub(super) fn choose_versions(&mut self, now: Time, effects: &mut Vec<Effect>) {
        let mut changed = false;
        for (feed, shelf) in self.shelves.iter_mut().enumerate() {
            changed |= shelf.choose(feed, now, effects);
        }
        if changed {
            let schedules: Vec<_> =
                self.shelves.iter().filter_map(|shelf| shelf.in_force().cloned()).collect();
            let is_complete = schedules.len() == self.shelves.len();
            for (watch, feed) in self.feeds.iter_mut().zip(&self.agency.feeds[self.shelves.len()..]) {
                watch.use_schedules(feed, schedules.clone(), is_complete);
            }
            self.peers.forget_runs();
        }
    }

    pub(super) fn judge_schedules(&mut self, around: Surroundings, now: Time, effects: &mut Vec<Effect>) {
        let agency = Arc::clone(&self.agency);
        // Under a rewrite, new ids in the schedule need not be new ids in the feed.
        let ids_matter = agency.feeds.iter().all(|feed| feed.rewrite.is_none());
        for (position, feed) in agency.feeds.iter().enumerate().take(self.shelves.len()) {
            let ids_lost = self.shelves[position].ids_lost(now).filter(|_| ids_matter);
            let shelf = &self.shelves[position];
            let state = match shelf.in_force() {
                _ if shelf.is_loading() => ScheduleState::Loading,
                Some(schedule) => ScheduleState::InForce(schedule),
                None => ScheduleState::Missing,
            };
            let scene = ScheduleScene {
                feed,
                now,
                state,
                failure: shelf.failure.as_ref().map(|(failure, since)| (failure, *since)),
                last_day: shelf.versions().iter().filter_map(|version| version.last_day).max(),
                upcoming: shelf.upcoming(now).and_then(|version| version.takes_effect),
                ids_lost,
                published_covers_today: shelf
                    .versions()
                    .last()
                    .is_none_or(|it| it.spans(now) || shelf.is_in_force(it)),
                network_down: around.many_hosts_failing,
                clock_in_doubt: self.clock_in_doubt,
                one_off: self.mode == Mode::OneOff,
                secrets: &agency.secrets,
            };
            let judgement = judge_schedule(&scene);
            let found = |rule: &str| judgement.findings.iter().any(|finding| finding.rule == rule);
            let (is_changing, is_early) =
                (found(named::SCHEDULE_IDS_CHANGING.name), found(named::SCHEDULE_NOT_CURRENT.name));
            let notice = scene.upcoming.filter(|_| is_changing || is_early).map(|date| {
                let (ids_lost, ids_today) = ids_lost.filter(|_| is_changing).unwrap_or_default();
                let topic = Topic::ScheduleChange {
                    agency: agency.id.clone(),
                    date,
                    ids_lost,
                    ids_today,
                    covers_today: !is_early,
                };
                Notice { key: format!("{} {date}", feed.id), at: now, topic }
            });

            let shelf = &mut self.shelves[position];
            effects.extend(
                notice
                    .filter(|it| shelf.noticed.replace(it.key.clone()).as_ref() != Some(&it.key))
                    .map(Effect::Notice),
            );
            if judgement.conclusive && !judgement.has_critical() && !shelf.has_passed {
                shelf.has_passed = true;
                effects.push(Effect::Save { feed: position, memory: Box::new(shelf.memory()) });
            }
            let lasted = shelf.last_judged.replace(now).map(|last| now.since(last)).unwrap_or_default();
            let gist =
                crate::model::fingerprint((judgement.conclusive, &judgement.clear, judgement.findings.len()));
            let is_news =
                shelf.last_told.is_none_or(|(told, at)| told != gist || now.since(at) >= REPEAT_EVERY);
            if is_news {
                shelf.last_told = Some((gist, now));
            }
            let context = self.context(position, &judgement, None, now);
            self.trackers[position].note(&context, lasted, effects);
            if is_news {
                effects.push(Effect::Judged(Box::new(Judged {
                    feed: position,
                    at: now,
                    judgement,
                    level: Level::Calm,
                    lasted,
                    took: None,
                })));
            }
        }
    }
}
