//! Ids and names that must not be mixed up with each other, or with text.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{FeedKind, short_hash};

/// An id that reads as text, and can be looked up by text, but that no other id or text can stand in for.
macro_rules! text_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(Arc<str>);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl From<String> for $name {
            fn from(text: String) -> Self {
                Self(text.into())
            }
        }

        impl std::ops::Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl std::borrow::Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

text_id!(AgencyId);
text_id!(IncidentId);
text_id!(
    /// Names a feed in the store. A new address is a new feed; a new key or a new position in a list is not.
    FeedId
);

impl AgencyId {
    /// A vendor's subscribers stand where an agency's do, under an id that no agency can have.
    pub fn of_vendor(id: &str) -> Self {
        format!("vendor:{id}").into()
    }

    pub fn vendor(&self) -> Option<&str> {
        self.strip_prefix("vendor:")
    }
}

impl FeedId {
    pub fn new(agency: &str, kind: FeedKind, address: &str) -> Self {
        format!("{agency}/{}/{}", kind.key(), short_hash(address, 8)).into()
    }

    /// The id of its agency.
    pub fn agency(&self) -> &str {
        self.split('/').next().unwrap_or_default()
    }
}

/// The name of a rule. One read from the store may be of a rule that no longer exists.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RuleId(Cow<'static, str>);

impl RuleId {
    pub const fn of(name: &'static str) -> Self {
        Self(Cow::Borrowed(name))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<String> for RuleId {
    fn from(stored: String) -> Self {
        Self(stored.into())
    }
}

impl fmt::Display for RuleId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// A feed's place in its agency's list. It holds for one configuration, and is never stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FeedIndex(pub usize);
