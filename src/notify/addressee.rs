//! Who may be written to.

use itertools::Itertools;

use super::clearance::{Standing, standing};
use super::{Channel, Ledger, Preferences, Recipient};
use crate::config::{Config, Vendor};
use crate::model::{Agency, AgencyId};

pub struct Addressee {
    pub recipient: Recipient,
    pub preferences: Preferences,
    /// A contact who has not been asked yet.
    pub is_stranger: bool,
}

fn among<'a>(
    config: &Config,
    ledger: &Ledger,
    audience: Option<AgencyId>,
    agency: Option<&Agency>,
    listed: impl Iterator<Item = (&'a String, Channel)>,
) -> Vec<Addressee> {
    let addressee = |(address, channel): (&String, Channel)| {
        let recipient = Recipient { agency: audience.clone(), address: address.clone(), channel };
        match standing(config, ledger, agency, &recipient) {
            Standing::Subscriber(preferences) => {
                Some(Addressee { recipient, preferences, is_stranger: false })
            }
            // Their one report is on its way.
            Standing::Stranger(_) if ledger.queued.contains(&recipient.key()) => None,
            Standing::Stranger(preferences) => Some(Addressee { recipient, preferences, is_stranger: true }),
            Standing::Asked | Standing::Barred(_) => None,
        }
    };
    listed.filter_map(addressee).collect()
}

fn by_mail<'a>(
    config: &Config,
    addresses: impl Iterator<Item = &'a String>,
) -> impl Iterator<Item = (&'a String, Channel)> {
    let channel = if config.mail.smtp.is_some() { Channel::Smtp } else { Channel::File };
    addresses.unique().map(move |address| (address, channel))
}

/// The readers of one agency's reports, or of ops'.
pub fn addressees(config: &Config, ledger: &Ledger, agency: Option<&Agency>) -> Vec<Addressee> {
    let Some(it) = agency else {
        let webhooks = config.ops.webhooks.iter().map(|webhook| (&webhook.name, Channel::Webhook));
        return among(config, ledger, None, None, by_mail(config, config.ops.emails.iter()).chain(webhooks));
    };
    among(
        config,
        ledger,
        Some(it.id.clone()),
        agency,
        by_mail(config, it.subscribers.iter().chain(&it.contacts)),
    )
}

pub(super) fn of_vendor(config: &Config, ledger: &Ledger, vendor: &Vendor) -> Vec<Addressee> {
    among(config, ledger, Some(vendor.audience()), None, by_mail(config, vendor.subscribers.iter()))
}
