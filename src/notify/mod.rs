//! Who is told what, and when. Pure: time is an argument, and nothing is stored or sent.

mod clearance;
mod ledger;
mod plan;
mod report;

pub use clearance::{Clearance, Envelope, Letter, Subject};
pub use ledger::{
    Acknowledgement, Changes, Channel, Consent, Ledger, Preferences, Recipient, Silence, Subscription, Told,
};
pub use plan::{Plan, addressees, plan};
pub use report::{Item, News, Report, ReportKind};
