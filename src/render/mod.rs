//! The words: phrases and templates, for mail, webhooks, pages and terminals.

mod compose;
mod digest;
mod document;
mod links;
mod outgoing;
mod summary;
mod templates;

pub use compose::{reproduction, shows_in_one_poll};
pub use digest::{AgencyDigest, Digest, FeedDigest};
pub use document::Locale;
pub use links::{Action, Link};
pub use outgoing::{Outgoing, Printed, Renderer};
pub use templates::Templates;
