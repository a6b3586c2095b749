//! The one settled answer for a poll. Incidents, history, status, pages, metrics and mail read this.

use serde::{Deserialize, Serialize};

use super::{Blame, Finding, RouteRef, Time};

#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    pub state: State,
    /// The root cause, if anything is critical. There can be one out of service too.
    pub fault: Option<Fault>,
    /// Set while short faults fill too much of the last hour, whatever this poll showed.
    pub recurring: Option<Fault>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Up,
    /// The agency's fault.
    Down,
    Ours,
    /// Critical, but it could still be our network or our copy of the schedule.
    Unconfirmed,
    OutOfService,
    /// There was nothing to judge by.
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    pub finding: Finding,
    pub harm: Harm,
    /// When riders began to lose, which can be well before this poll.
    pub began: Time,
    pub doubt: Option<Doubt>,
}

impl Fault {
    pub fn blame(&self) -> Blame {
        self.finding.blame
    }
}

/// What riders lose.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Harm {
    /// Of the runs that are usually served.
    pub share: f64,
    /// Of the users: nothing out of service, and less for positions and alerts than for predictions.
    pub riders: f64,
    /// The routes that are losing, worst first; none when all are.
    pub routes: Vec<RouteRef>,
}

impl Harm {
    /// From this share on, a fault is one of the whole network.
    pub const EVERYWHERE: f64 = 0.9;
}

/// Why a fault cannot be laid at the agency's door yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    /// The schedule has yet to be downloaded again.
    OurCopy,
    /// Nothing else has answered since the feed began to fail.
    OurNetwork,
    /// There is nothing else that could.
    NoWitness,
    /// It has not been seen since the robot restarted.
    Restarted,
}
