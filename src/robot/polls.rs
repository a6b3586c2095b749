//! The task of one realtime feed: polling it on the beat, or taking the polls of a feed with the same address.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::poller::Poller;
use super::sharing::Sharer;
use crate::fetch::Session;
use crate::model::{FeedIndex, FeedKind, Poll, lock};
use crate::watch::{Event, Level};

/// A feed's task that is this late has stalled.
const STALLED_AFTER: Duration = Duration::from_secs(60);

pub(super) async fn keep_polling(
    poller: Arc<Poller>,
    position: FeedIndex,
    mut due: Instant,
    sharer: Sharer<Session, Poll>,
) {
    let (feed, handle, polling) = (&poller.agency[position], poller.handle_of(position), &poller.polling);
    if poller.agency.feeds[0].kind == FeedKind::Schedule {
        // A small schedule is worth a moment's wait, so that the first poll can be judged in full.
        let patience = (Instant::now() + Duration::from_millis(500)).max(due);
        tokio::time::timeout_at(patience, poller.schedule_settled.cancelled()).await.ok();
    }
    loop {
        let handed_over = tokio::select! {
            () = tokio::time::sleep_until(due) => None,
            () = handle.fetch_now.notified() => None,
            poll = sharer.handed_over() => Some(poll),
        };
        due = due.min(Instant::now());
        *lock(&handle.expected_by) = None;
        let late = due.elapsed();
        let request = |mut session: Session| async {
            if handle.level() == Level::Escalated {
                session.forget_body();
            }
            let poll = polling.poll(feed, &mut session).await;
            polling.term.robot.metrics.note_lateness(late + session.queued, session.was_slow);
            (session, poll)
        };
        let poll = match handed_over {
            Some(poll) => poll,
            None => sharer.get(|_| true, request).await,
        };
        *lock(&handle.expected_by) = Some(Instant::now() + STALLED_AFTER);
        polling.term.robot.metrics.count_poll(&poller.agency, feed, &poll);
        let (health, at) = (lock(&polling.hosts).observe(feed, &poll), poll.at);
        poller.handle(Event::polled(position, poll, health), at).await;

        // Keeping to the beat keeps feeds staggered; a poll that overran does not bring the next one forward.
        let interval = handle.interval();
        due = if due + interval > Instant::now() + interval / 10 {
            due + interval
        } else {
            Instant::now() + interval
        };
        *lock(&handle.expected_by) = Some(due + STALLED_AFTER);
    }
}
