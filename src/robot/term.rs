//! One term as leader: what every one of its tasks needs.

use std::sync::Arc;

use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::Robot;

pub(super) struct Term {
    pub robot: Arc<Robot>,
    /// The name under which we hold the lease.
    pub holder: String,
    pub has_ended: CancellationToken,
    /// Cancelled once the stored incidents have been taken up, before which nothing may be reported.
    pub has_started: CancellationToken,
    /// Wakes the reporter.
    pub has_news: Notify,
    /// Each wakes its sender.
    pub has_mail: Notify,
    pub has_webhooks: Notify,
}

impl Term {
    pub fn new(robot: Arc<Robot>, holder: String, stop: &CancellationToken) -> Self {
        Self {
            robot,
            holder,
            has_ended: stop.child_token(),
            has_started: CancellationToken::new(),
            has_news: Notify::new(),
            has_mail: Notify::new(),
            has_webhooks: Notify::new(),
        }
    }
}
