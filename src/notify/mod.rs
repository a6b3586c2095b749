//! Who is told what, and when. Pure: time is an argument, and nothing is stored or sent.

mod ledger;
mod plan;

pub use ledger::{
    Acknowledgement, Changes, Channel, Consent, Ledger, Preferences, Recipient, Silence, Subscription, Told,
};
pub use plan::{Item, News, Plan, Report, ReportKind, addressees, plan};
