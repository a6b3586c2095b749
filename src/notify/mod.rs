//! Who is told what, and when. Pure: time is an argument, and nothing is stored or sent.

mod actions;
mod addressee;
mod clearance;
mod holds;
mod ledger;
mod outage;
mod paging;
mod plan;
mod report;
mod silence;
mod timing;

pub use actions::{Deed, Entry, Handling};
pub use addressee::addressees;
pub use clearance::{Clearance, Envelope, Letter, Subject};
pub use ledger::{
    Acknowledgement, Changes, Channel, Consent, Ledger, Party, Preferences, Recipient, Subscription, Told,
};
pub use outage::Outage;
pub use paging::ALERT_LASTS;
pub use plan::{Plan, Waiting, plan, waiting};
pub use report::{Item, News, Report, ReportKind};
pub use silence::Silence;
