//! Whether the robot is doing its job. /healthz and the heartbeat both follow this.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use super::deliveries::Deliveries;
use crate::config::Ops;

const STORE_STALLS_AFTER: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Starting,
    StandingBy,
    /// It has the lease, and has yet to take up what is stored.
    TakingOver,
    Leading,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Trouble {
    Poller,
    Reporter,
    OpsAtLimit,
    MailOutbox,
    WebhookOutbox,
}

impl Trouble {
    /// How long it must last to count, and its name.
    fn describe(self) -> (Duration, &'static str) {
        match self {
            Self::Poller => (Duration::ZERO, "the poller has stalled"),
            Self::OpsAtLimit => (Duration::ZERO, "ops have had the day's limit of reports"),
            Self::Reporter => (Duration::from_secs(30), "reports cannot be queued"),
            Self::MailOutbox | Self::WebhookOutbox => (Duration::from_secs(30), "the outbox cannot be read"),
        }
    }
}

pub(super) struct Health {
    pub role: Role,
    pub store_reached_at: Instant,
    /// After several crashes in a row: when it will have stayed up for long enough.
    pub on_probation_until: Option<Instant>,
    pub deliveries: Deliveries,
    troubles: BTreeMap<Trouble, Instant>,
}

impl Health {
    pub fn starting() -> Self {
        Self {
            role: Role::Starting,
            store_reached_at: Instant::now(),
            on_probation_until: None,
            deliveries: Deliveries::default(),
            troubles: BTreeMap::new(),
        }
    }

    /// What went wrong in a term as leader ends with it.
    pub fn end_term(&mut self) {
        *self = Self {
            store_reached_at: self.store_reached_at,
            on_probation_until: self.on_probation_until,
            ..Self::starting()
        };
    }

    pub fn note(&mut self, trouble: Trouble, is_there: bool) {
        if is_there {
            self.troubles.entry(trouble).or_insert_with(Instant::now);
        } else {
            self.troubles.remove(&trouble);
        }
    }

    pub fn problem(&self, ops: &Ops) -> Option<&'static str> {
        if self.store_reached_at.elapsed() > STORE_STALLS_AFTER {
            return Some("the store has stalled");
        } else if matches!(self.role, Role::Starting | Role::TakingOver) {
            return Some("polling has not started");
        } else if self.on_probation_until.is_some_and(|until| Instant::now() < until) {
            return Some("the robot keeps restarting");
        }
        let mut troubles = self.troubles.iter().map(|(trouble, since)| (trouble.describe(), since));
        let lasting = troubles.find(|((grace, _), since)| since.elapsed() >= *grace);
        lasting.map(|((_, name), _)| name).or_else(|| self.deliveries.problem(ops))
    }
}
