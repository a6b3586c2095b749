//! Whose fault a critical finding is. It is the agency's only when our network and our copy of the schedule are ruled out.

use std::time::Duration;

use super::hosts::Network;
use crate::model::{Blame, Doubt, Fault, Time};
use crate::rules::{Dependence, Rule};

/// How long a download speaks for what is published.
const DOWNLOAD_HOLDS_FOR: Duration = Duration::from_mins(10);

fn take_on_ourselves(fault: &mut Fault, why: impl std::fmt::Display) {
    fault.finding.blame = Blame::Operator;
    fault.finding.message += &format!("; {why}");
    fault.doubt = None;
}

/// For a poll that gave no snapshot. Returns whether the fault has become ours.
pub(super) fn weigh_network(fault: &mut Fault, network: Network) -> bool {
    match network {
        Network::Sound => {}
        Network::Unproven => fault.doubt = Some(Doubt::OurNetwork),
        Network::NoWitness => fault.doubt = Some(Doubt::NoWitness),
        Network::Faulty(symptom) => {
            take_on_ourselves(fault, format!("{symptom}, so the fault is probably in our network"))
        }
    }
    fault.blame() == Blame::Operator
}

pub(super) fn dependence(fault: &Fault) -> Dependence {
    Rule::of(fault.finding.underlying_rule()).map_or(Dependence::No, |rule| rule.rests_on_schedule)
}

/// How the latest attempt to download a schedule afresh ended.
#[derive(Clone, Copy)]
pub(super) struct Attempt {
    pub at: Time,
    pub succeeded: bool,
}

/// Downloading the schedules again, to rule out that our copy is the fault.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum CopyCheck {
    #[default]
    NotAsked,
    Asked(Time),
    Done(Time),
}

impl CopyCheck {
    /// Casts doubt on a fault, or makes it ours, until every schedule has been downloaded since we asked.
    pub fn weigh(&mut self, fault: &mut Fault, attempts: &[Option<Attempt>], now: Time) {
        let since_asked =
            |asked: Time| attempts.iter().map(move |attempt| attempt.filter(|it| it.at >= asked));
        match *self {
            _ if attempts.is_empty() => {}
            Self::Done(at) if now.since(at) < DOWNLOAD_HOLDS_FOR => {}
            Self::Asked(asked) if since_asked(asked).all(|attempt| attempt.is_some()) => {
                if since_asked(asked).flatten().all(|it| it.succeeded)
                    || dependence(fault) == Dependence::Partly
                {
                    *self = Self::Done(now);
                } else {
                    take_on_ourselves(
                        fault,
                        "the schedule could not be downloaded again, so our copy may be out of date",
                    );
                }
            }
            Self::Asked(_) => fault.doubt = Some(Doubt::OurCopy),
            Self::NotAsked | Self::Done(_) => {
                *self = Self::NotAsked;
                fault.doubt = Some(Doubt::OurCopy);
            }
        }
    }
}
