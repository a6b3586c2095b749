//! Sums over a stretch of one feed's time. History is kept in this form, never poll by poll.

use crate::model::{State, share};

macro_rules! totals {
    ($($(#[$doc:meta])* $field:ident),*) => {
        /// Each figure is multiplied by the milliseconds for which it held, so that polling faster changes nothing.
        #[derive(Clone, Copy, Debug, Default, PartialEq)]
        pub struct Totals {
            $($(#[$doc])* pub $field: i64),*
        }

        impl Totals {
            pub const FIELDS: [&str; 16] = [$(stringify!($field)),*];

            pub fn values(self) -> [i64; 16] {
                [$(self.$field),*]
            }

            pub fn values_mut(&mut self) -> [&mut i64; 16] {
                [$(&mut self.$field),*]
            }

            pub fn from_values([$($field),*]: [i64; 16]) -> Self {
                Self { $($field),* }
            }
        }

        impl std::ops::AddAssign for Totals {
            fn add_assign(&mut self, other: Self) {
                $(self.$field = self.$field.saturating_add(other.$field);)*
            }
        }
    };
}

totals!(
    /// A plain count.
    polls,
    /// The time in each outcome. What is in none of these five was not watched.
    up_ms,
    down_ms,
    ours_ms,
    idle_ms,
    /// Unknown, or never confirmed.
    unjudged_ms,
    /// The time for which a response time is known, and that response time in milliseconds.
    answered_ms,
    response_weighted,
    /// The same for the age in seconds.
    aged_ms,
    age_weighted,
    /// Trip ids.
    checked_ms,
    matched_ms,
    /// Runs, as `coverage` counts them.
    running_ms,
    covered_ms,
    /// Runs, as `served` counts them.
    expected_ms,
    served_ms
);

impl std::iter::Sum for Totals {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        let mut sum = Self::default();
        all.for_each(|totals| sum += totals);
        sum
    }
}

impl Totals {
    /// The seconds in the finest bucket of history. Every zone's midnight is at the edge of one.
    pub const BUCKET_SECONDS: i64 = 300;

    /// Time spent in one outcome; negative to take it back.
    pub fn time_in(state: State, millis: i64) -> Self {
        let mut totals = Self::default();
        *match state {
            State::Up => &mut totals.up_ms,
            State::Down => &mut totals.down_ms,
            State::Ours => &mut totals.ours_ms,
            State::OutOfService => &mut totals.idle_ms,
            State::Unconfirmed | State::Unknown => &mut totals.unjudged_ms,
        } = millis;
        totals
    }

    /// The figures of one millisecond, held for `millis`.
    pub fn held_for(self, millis: i64) -> Self {
        Self::from_values(self.values().map(|value| value.saturating_mul(millis)))
    }

    /// Within the service hours that were watched, and not lost to faults of our own.
    pub fn uptime(&self) -> Option<f64> {
        share(self.up_ms, self.up_ms + self.down_ms)
    }

    pub fn match_rate(&self) -> Option<f64> {
        share(self.matched_ms, self.checked_ms)
    }

    pub fn coverage(&self) -> Option<f64> {
        share(self.covered_ms, self.running_ms)
    }

    /// The share of expected run time in which riders had usable realtime.
    pub fn delivered(&self) -> Option<f64> {
        share(self.served_ms, self.expected_ms)
    }

    pub fn mean_age(&self) -> Option<f64> {
        share(self.age_weighted, self.aged_ms)
    }

    pub fn mean_response_ms(&self) -> Option<f64> {
        share(self.response_weighted, self.answered_ms)
    }

    pub fn watched_ms(&self) -> i64 {
        self.known_ms() + self.ours_ms + self.unjudged_ms
    }

    pub fn known_ms(&self) -> i64 {
        self.up_ms + self.down_ms + self.idle_ms
    }
}
