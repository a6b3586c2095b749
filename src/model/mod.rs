//! The vocabulary that every other module shares.

pub mod address;
mod agency;
mod escapes;
mod finding;
pub mod geo;
mod ids;
mod incident;
pub mod limits;
mod loss;
pub mod memory;
mod notice;
mod outcome;
mod poll;
mod rewrite;
mod secret;
mod settings;
pub mod sniff;
mod targets;
pub mod text;
mod time;

pub use agency::{Agency, AgencyMail, Cadence, Feed, FeedKind, Maintenance, Place, Source, Withholding};
pub use finding::{
    Blame, Cause, Collapse, Diagnosis, Finding, FindingKind, IdPair, RouteRef, Severity, Skipped, Status,
    WrongPrediction,
};
pub use ids::{AgencyId, FeedId, FeedIndex, IncidentId, RuleId};
pub use incident::{
    Ending, Episode, Impact, Incident, IncidentState, Milestone, Outline, Proof, ScheduleRef,
};
pub use loss::{ByLoss, Loss, Reason, Served};
pub use notice::{Notice, Topic};
pub use outcome::{Doubt, Fault, Harm, Outcome, State};
pub use poll::{Failure, FailureKind, Poll, Validators};
pub use rewrite::{Rewrite, Trim};
pub use secret::{Redactor, Secret};
pub use settings::{RuleSetting, Sample, Settings};
pub use targets::{Metric, Target, Unit};
pub use time::Time;

/// A value, and since when it has been the same.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lasting<T> {
    pub value: T,
    pub since: Time,
}

impl<T: PartialEq> Lasting<T> {
    pub fn after(earlier: Option<Self>, value: T, now: Time) -> Self {
        earlier.filter(|earlier| earlier.value == value).unwrap_or(Self { value, since: now })
    }
}

/// A short, stable, printable digest.
pub fn short_hash(data: impl AsRef<[u8]>, hex_digits: usize) -> String {
    use sha2::Digest;
    let mut digest = hex::encode(sha2::Sha256::digest(data));
    digest.truncate(hex_digits);
    digest
}

/// A fast hash that stands in for an id in memory. Not stable between releases, so a stored one may stop matching.
pub fn fingerprint(value: impl std::hash::Hash) -> u64 {
    std::hash::BuildHasher::hash_one(&foldhash::quality::FixedState::default(), value)
}

/// A panic elsewhere must not take every later user of the lock with it.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// 128 unguessable bits, as text that is safe in URLs and mail headers.
pub fn random_token() -> String {
    hex::encode(rand::random::<[u8; 16]>())
}

/// `part / whole`, or nothing when there is no whole.
pub fn share(part: impl TryInto<u64>, whole: impl TryInto<u64>) -> Option<f64> {
    let (part, whole) = (part.try_into().ok()?, whole.try_into().ok()?);
    (whole > 0).then(|| part as f64 / whole as f64)
}

/// A share as JSON gives it, to four places.
pub fn rounded(share: Option<f64>) -> Option<f64> {
    share.map(|share| (share * 1e4).round() / 1e4)
}
