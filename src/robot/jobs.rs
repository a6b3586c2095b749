//! The leader's chores: calendar jobs, the heartbeat, and noticing that it has stalled or lost track of time.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::tz::TimeZone;
use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_cron_scheduler::{Job, JobScheduler};

use super::fleet::Fleet;
use super::health::Trouble;
use super::term::Term;
use super::{lock, old_files, queue_digests};
use crate::model::text::seconds;
use crate::model::{Agency, Time};
use crate::store::{LeaseLost, Pruned};
use crate::watch::Event;

/// The scheduler only ticks, in UTC: it would freeze a zone's offset, and forgets all at a restart. What
/// is due is worked out from the store.
pub(super) async fn run_calendar(term: Arc<Term>, fleet: Arc<Fleet>) {
    let tick = Arc::new(Notify::new());
    let start = async {
        let (scheduler, tick) = (JobScheduler::new().await?, Arc::clone(&tick));
        scheduler.add(Job::new("*/10 * * * * *", move |_, _| tick.notify_one())?).await?;
        scheduler.start().await.map(|()| scheduler)
    };
    let scheduler = start
        .await
        .inspect_err(|error| drop(term.robot.own_failure("The calendar cannot be started", error)));
    let work = async {
        term.has_started.cancelled().await;
        loop {
            if let Err(error) = do_what_is_due(&term, &fleet).await
                && !error.is::<LeaseLost>()
            {
                term.robot.own_failure("A digest or the clearing of old data failed", error);
            }
            // After the clock has gone back, the scheduler is silent until it has caught up.
            tokio::time::timeout(Duration::from_mins(1), tick.notified()).await.ok();
        }
    };
    term.has_ended.run_until_cancelled(work).await;
    if let Ok(mut scheduler) = scheduler {
        scheduler.shutdown().await.ok();
    }
}

async fn do_what_is_due(term: &Term, fleet: &Fleet) -> Result<()> {
    let (robot, now) = (&term.robot, Time::now());
    let setup = robot.setup();
    let zone_of = |agency: &Agency| {
        fleet.poller(&agency.id).and_then(|it| it.zone()).or(agency.timezone.clone()).unwrap_or(TimeZone::UTC)
    };
    queue_digests(&robot.store, &term.holder, setup.renderer(), zone_of, now).await?;
    if let Some(Pruned { horizon, needed }) = robot.store.prune_if_due(&term.holder, now).await? {
        robot.cache.prune(&needed, now);
        let (config, recording) = (setup.config.clone(), robot.options.record.clone());
        tokio::task::spawn_blocking(move || old_files::delete(&config, recording.as_deref(), horizon))
            .await??;
    }
    Ok(())
}

pub(super) async fn beat_heart(term: Arc<Term>) {
    term.has_started.cancelled().await;
    loop {
        let config = &term.robot.setup().config;
        if let Some(url) = &config.ops.heartbeat
            && term.robot.problem().is_none()
            && let Err(error) = crate::deliver::ping(config, url.expose()).await
        {
            tracing::warn!("the heartbeat failed: {}", config.secrets.redact(&format!("{error:#}")));
        }
        tokio::time::sleep(Duration::from_mins(1)).await;
    }
}

/// What has happened to time, given how far the two clocks moved during a sleep of a second.
fn disturbance(wall_millis: i64, steady: Duration) -> Option<String> {
    let jump = (wall_millis - steady.as_millis() as i64) / 1000;
    if jump.abs() > 30 {
        Some(format!(
            "The clock moved {} by {}, or the machine slept.",
            if jump > 0 { "forward" } else { "back" },
            seconds(jump)
        ))
    } else {
        (steady > Duration::from_mins(1))
            .then(|| format!("The robot was paused for {}.", crate::model::text::span(steady)))
    }
}

pub(super) async fn watch_over(term: Arc<Term>, fleet: Arc<Fleet>) {
    let (mut wall, mut steady) = (Time::now(), Instant::now());
    for round in 0u64.. {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let moved = Time::now().millis() - std::mem::replace(&mut wall, Time::now()).millis();
        if let Some(what) = disturbance(moved, std::mem::replace(&mut steady, Instant::now()).elapsed()) {
            term.robot.own_failure(
                "The robot lost track of time",
                format!("{what} Faults must be seen afresh before they count."),
            );
            for poller in fleet.pollers() {
                poller.handle(Event::Interrupted, Time::now()).await;
            }
        }
        if round % 5 == 0 {
            let has_stalled = fleet.pollers().iter().any(|poller| poller.has_stalled());
            lock(&term.robot.health).note(Trouble::Poller, has_stalled);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jump_either_way_and_a_pause_are_noticed_but_a_slow_second_is_not() {
        let second = Duration::from_secs(1);
        assert!(disturbance(3_601_000, second).unwrap().contains("forward by 1 h"));
        assert!(disturbance(-3_599_000, second).unwrap().contains("back by 1 h"));
        assert!(disturbance(7_200_000, second * 7200).unwrap().contains("paused for 2 h"));
        assert_eq!(disturbance(4000, second * 3), None);
    }
}
