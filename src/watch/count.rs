//! The count towards an incident. It is stored, so that neither a restart nor a change of blame starts it again.

use std::collections::VecDeque;
use std::time::Duration;

use crate::model::text::span;
use crate::model::{Blame, Doubt, Fault, Finding, Harm, Settings, Time};
use crate::rules::named::UNRELIABLE;

pub(super) const POLLS_TO_OPEN: u32 = 3;
const HOUR: Duration = Duration::from_hours(1);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Count {
    /// Every critical poll since the last clean one, and those of them that are the agency's.
    pub any: Option<Streak>,
    pub theirs: Option<Streak>,
    /// The agency's critical polls of the last hour that no incident accounts for.
    pub spells: VecDeque<Spell>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Streak {
    /// When riders began to lose.
    pub began: Time,
    pub first_poll: Time,
    pub last_poll: Time,
    pub polls: u32,
    /// The time between its polls, and the part of that during which we were watching.
    pub counted: Duration,
    pub watched: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spell {
    pub at: Time,
    pub length: Duration,
}

impl Streak {
    /// `previous` is the time of the critical poll before this one, and `lasted` the watched time since then.
    pub(super) fn extended(
        streak: Option<Self>,
        fault: &Fault,
        previous: Option<Time>,
        lasted: Duration,
        now: Time,
    ) -> Self {
        let zero = Duration::ZERO;
        let new =
            Self { began: now, first_poll: now, last_poll: now, polls: 0, counted: zero, watched: zero };
        let mut streak = streak.unwrap_or(new);
        if previous == Some(streak.last_poll) && streak.polls > 0 {
            streak.counted += now.since(streak.last_poll);
            streak.watched += lasted;
        }
        streak.began = streak.began.min(fault.began);
        streak.last_poll = now;
        streak.polls = streak.polls.saturating_add(1);
        streak
    }

    pub(super) fn is_ripe(&self, settings: &Settings) -> bool {
        self.polls >= POLLS_TO_OPEN && self.counted >= settings.open_after
    }
}

impl Count {
    pub(super) fn note_fault(&mut self, fault: &Fault, lasted: Duration, now: Time) {
        let previous = self.any.map(|streak| streak.last_poll);
        self.any = Some(Streak::extended(self.any, fault, previous, lasted, now));
        if fault.blame() == Blame::Agency {
            self.theirs = Some(Streak::extended(self.theirs, fault, previous, lasted, now));
        }
    }

    pub(super) fn note_clean_poll(&mut self) {
        self.any = None;
        self.theirs = None;
    }

    /// What looked like the agency's has turned out to be our network or our clock.
    pub(super) fn acquit(&mut self) {
        self.theirs = None;
        self.spells.clear();
    }

    /// A poll stands for half the time since the one before, and half the time until the next.
    pub(super) fn note_spell(
        &mut self,
        is_failing: bool,
        previous_poll: Option<Time>,
        lasted: Duration,
        settings: &Settings,
        now: Time,
    ) {
        let half = lasted.min(settings.interval) / 2;
        if let Some(last) = self.spells.back_mut().filter(|spell| Some(spell.at) == previous_poll) {
            last.length += half;
        }
        if is_failing {
            self.spells.push_back(Spell { at: now, length: half });
        }
        self.spells.retain(|spell| now.since(spell.at) < HOUR);
    }

    pub(super) fn failing_time(&self) -> Duration {
        self.spells.iter().map(|spell| spell.length).sum()
    }

    /// The share of the last hour that the spells fill.
    pub(super) fn failing_share(&self) -> f64 {
        self.failing_time().div_duration_f64(HOUR)
    }

    /// The fault of `unreliable`, the one rule that rests on other verdicts. `latest` is the last of the spells.
    pub(super) fn unreliability(&self, latest: &Fault, settings: &Settings) -> Option<Fault> {
        let (first, part) = (self.spells.front()?.at, self.failing_share());
        let is_one_stretch = self.theirs.is_some_and(|streak| streak.first_poll <= first);
        if part < settings.unreliable_threshold || is_one_stretch {
            return None;
        }
        let severity =
            settings.rules.get(&UNRELIABLE.id()).map_or(Some(UNRELIABLE.severity), |it| it.severity())?;
        let message = format!(
            "the feed failed for {} of the last hour, in short spells; last: {}",
            span(self.failing_time()),
            latest.finding.message
        );
        let finding = Finding {
            severity,
            recurring: Some(latest.finding.rule.clone()),
            share: part * latest.harm.share,
            routes: latest.harm.routes.clone(),
            ..UNRELIABLE.finding(message)
        };
        let harm = Harm {
            share: finding.share,
            riders: part * latest.harm.riders,
            routes: latest.harm.routes.clone(),
        };
        // The other hosts have had the whole hour to show that they lose requests too.
        Some(Fault {
            finding,
            harm,
            began: first,
            doubt: latest.doubt.filter(|doubt| *doubt == Doubt::NoWitness),
        })
    }
}
