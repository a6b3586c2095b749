//! Giving each feed's follower its polls, and handing on what it has counted.

use std::time::Duration;

use jiff::tz::TimeZone;

use super::{Effect, FeedWatch, Mode, Polled, Watch};
use crate::measure::accuracy::{Measured, Surroundings};
use crate::model::{FeedKind, Time};
use crate::resolve::Observation;

const HANDED_ON_EVERY: Duration = Duration::from_mins(5);
/// The counts by route are many rows.
const ROUTES_HANDED_ON_EVERY: Duration = Duration::from_hours(1);

impl Watch {
    pub fn zone(&self) -> TimeZone {
        let of_schedule = self.schedules.iter().find_map(|it| it.versions.in_force()?.zone.clone());
        of_schedule.or(self.agency.timezone.clone()).unwrap_or(TimeZone::UTC)
    }

    /// Does something with each feed whose accuracy is measured.
    fn each_measured(&mut self, stale_after: Duration, mut act: impl FnMut(&mut FeedWatch, &Surroundings)) {
        let (zone, agency) = (self.zone(), &self.agency);
        for watch in &mut self.feeds {
            let feed = &agency[watch.index];
            if feed.kind == FeedKind::TripUpdates && feed.settings.measure_accuracy {
                act(
                    watch,
                    &Surroundings {
                        zone: &zone,
                        secrets: &agency.secrets,
                        interval: feed.settings.interval,
                        stale_after,
                    },
                );
            }
        }
    }

    pub(super) fn follow_runs(&mut self, polled: &Polled, observation: Option<&Observation>) {
        let feed = &self.agency[polled.feed];
        let (kind, stale_after) = (feed.kind, feed.settings.stale_after);
        let can_be_timed =
            self.mode == Mode::Continuous && polled.health.clock_error.is_none() && !self.is_loading();
        let Some(observation) = observation.filter(|it| can_be_timed && !it.is_older_than(stale_after))
        else {
            return;
        };
        let is_up = |it: &FeedWatch| {
            self.agency[it.index].kind != FeedKind::VehiclePositions || it.incidents.count.any.is_none()
        };
        let positions_are_up = self.feeds.iter().all(is_up);
        self.each_measured(stale_after, |watch, around| match kind {
            FeedKind::TripUpdates if watch.index == polled.feed => {
                watch.follower.hear_predictions(observation, around)
            }
            FeedKind::VehiclePositions => watch.follower.see_positions(observation, positions_are_up, around),
            _ => {}
        });
    }

    /// All that has been counted and not yet handed on, as before a stop.
    pub fn hand_on_accuracy(&mut self) -> Vec<Effect> {
        let take = |watch: &mut FeedWatch| Effect::Measured {
            feed: watch.index,
            counts: std::mem::take(&mut watch.follower.measured),
        };
        self.feeds.iter_mut().filter(|watch| !watch.follower.measured.is_empty()).map(take).collect()
    }

    /// The same where no poll will follow, so that the runs under way count as far as they have got.
    pub fn finish_accuracy(&mut self, now: Time) -> Vec<Effect> {
        self.each_measured(Duration::ZERO, |watch, around| watch.follower.finish(now, around));
        self.hand_on_accuracy()
    }
}

impl FeedWatch {
    /// Feeds are spread over each period, so that they do not all write at once.
    pub(super) fn accuracy_if_due(&mut self, offset: u64, lasted: Duration, now: Time) -> Option<Effect> {
        let has_turned = |every: Duration| {
            (now.unix().unsigned_abs() + offset % 3600) % every.as_secs() < lasted.as_secs_f64().ceil() as u64
        };
        let measured = &mut self.follower.measured;
        let counts = if has_turned(ROUTES_HANDED_ON_EVERY) || lasted.is_zero() {
            std::mem::take(measured)
        } else if has_turned(HANDED_ON_EVERY) {
            Measured {
                hours: std::mem::take(&mut measured.hours),
                ghosts: std::mem::take(&mut measured.ghosts),
                ..Measured::default()
            }
        } else {
            return None;
        };
        (!counts.is_empty()).then_some(Effect::Measured { feed: self.index, counts })
    }
}
