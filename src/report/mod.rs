//! Who is told what and when, and how it reads.

mod compose;
mod digest;
mod document;
mod ledger;
mod links;
mod outgoing;
mod plan;
mod summary;
mod templates;

pub use compose::{reproduction, shows_in_one_poll};
pub use digest::{AgencyDigest, Digest, FeedDigest};
pub use document::Locale;
pub use ledger::{
    Acknowledgement, Channel, Consent, Ledger, Preferences, Recipient, Silence, Subscription, Told,
};
pub use links::{Action, Link};
pub use outgoing::{Outgoing, Printed, Renderer};
pub use plan::{Item, News, Plan, Report, ReportKind, addressees, plan};
pub use templates::Templates;
