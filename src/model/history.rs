//! Sums over a stretch of one feed's polls. History is kept in this form, never poll by poll.

use serde::Serialize;

use super::share;

macro_rules! totals {
    ($($(#[$doc:meta])* $field:ident),*) => {
        #[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
        pub struct Totals {
            $($(#[$doc])* pub $field: i64),*
        }

        impl Totals {
            pub const FIELDS: [&str; 12] = [$(stringify!($field)),*];

            pub fn values(self) -> [i64; 12] {
                [$(self.$field),*]
            }

            pub fn from_values([$($field),*]: [i64; 12]) -> Self {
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
    polls,
    /// Polls that brought a body, and the time that they took.
    responses,
    response_ms,
    /// In service and passing.
    up_ms,
    /// In service with a critical fault of the agency's.
    down_ms,
    /// Out of service. Time that is none of these three is unknown.
    idle_ms,
    /// Polls whose age is known, and the sum of those ages.
    aged,
    age_seconds,
    checked,
    matched,
    running,
    covered
);

impl Totals {
    /// Within the service hours that were watched.
    pub fn uptime(&self) -> Option<f64> {
        share(self.up_ms, self.up_ms + self.down_ms)
    }

    pub fn match_rate(&self) -> Option<f64> {
        share(self.matched, self.checked)
    }

    pub fn coverage(&self) -> Option<f64> {
        share(self.covered, self.running)
    }

    pub fn mean_age(&self) -> Option<f64> {
        share(self.age_seconds, self.aged)
    }

    pub fn mean_response_ms(&self) -> Option<f64> {
        share(self.response_ms, self.responses)
    }

    pub fn known_ms(&self) -> i64 {
        self.up_ms + self.down_ms + self.idle_ms
    }
}
