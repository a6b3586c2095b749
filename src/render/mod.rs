//! The words: phrases and templates, for mail, webhooks, pages and terminals.

mod calendar;
mod compose;
mod digest;
mod document;
mod figures;
mod inspection;
mod links;
mod outgoing;
mod posting;
mod scorecard;
mod spreadsheets;
mod summary;
mod templates;
mod vendor;

pub use calendar::Grade;
pub use compose::{reproduction, shows_in_one_poll};
pub use digest::{AgencyDigest, Digest};
pub use document::Locale;
pub use inspection::{Entry, Listing, Tone};
pub use links::{Action, Link};
pub use outgoing::{Outgoing, Printed, Renderer};
pub use scorecard::{CardView, FigureRow};
pub use spreadsheets::{days_csv, scorecards_csv};
pub use templates::Templates;
