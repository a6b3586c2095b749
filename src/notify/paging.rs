//! A pager gets one trigger and one resolve for each outage. It sees to reminders itself.

use std::time::Duration;

use super::addressee::Addressee;
use super::plan::Planner;
use super::{Item, News, Party, Report};
use crate::config::{Webhook, WebhookFormat};
use crate::model::{Incident, Time};

/// Alertmanager forgets an alert when this is over, or when it restarts, so it is told again well before.
pub const ALERT_LASTS: Duration = Duration::from_hours(4);
const TOLD_AGAIN_AFTER: Duration = Duration::from_hours(1);

impl Planner<'_> {
    /// `outage` has the incidents of one outage, ranked.
    pub(super) fn page(&mut self, addressee: &Addressee, webhook: &Webhook, outage: &[&Incident]) {
        let (key, mail) = (addressee.recipient.key(), &self.config.mail);
        let told = |incident: &Incident| self.ledger.following(incident, &key);
        let known = || outage.iter().copied().filter(|it| told(it).is_some());
        let fired_at = known().filter_map(told).filter(|it| !it.was_refused).map(|it| it.at).max();
        let refused_at = known().filter_map(told).map(|it| it.at).max();
        let open = outage.iter().copied().filter(|it| it.is_open() && self.hold(it, Party::Ops).is_none());
        let open: Vec<_> = open.collect();
        let has_come_back_since = |at: Time| {
            let back = open
                .iter()
                .copied()
                .filter(|it| !it.earlier_episodes.is_empty() && it.episode.opened_at > at);
            let was_all = known().all(|it| it.is_open() && it.episode.opened_at <= at);
            !was_all
                && back.clone().next().is_some()
                && Incident::total(back, Incident::riders_affected) >= webhook.min_riders
        };
        let (news, incidents, due) = match fired_at {
            // Whatever its ending, or the page would never be resolved.
            Some(_) if outage.iter().all(|it| !it.is_open()) => (News::Closed, known().collect(), self.now),
            // Someone may have resolved the page by hand. If not, the pager takes this for the same one.
            Some(at) if has_come_back_since(at) => (News::Opened, open, self.now),
            Some(at) if webhook.format == WebhookFormat::Alertmanager => {
                (News::Reminder, open, at + TOLD_AGAIN_AFTER)
            }
            Some(_) => return,
            None if Incident::total(open.iter().copied(), Incident::riders_affected) < webhook.min_riders => {
                return;
            }
            None => {
                let Some(first) = open.iter().map(|it| it.episode.opened_at).min() else { return };
                (
                    News::Opened,
                    open,
                    refused_at.map_or(first + mail.group_wait, |at| at + mail.first_reminder),
                )
            }
        };
        if self.now < due {
            self.wake_at(due);
        } else if !incidents.is_empty() {
            let item = |it: &Incident| Item { incident: it.clone(), news, earlier: told(it).cloned() };
            let report =
                Report::new(self.now, addressee.recipient.clone(), incidents.into_iter().map(item).collect());
            self.submit(report);
        }
    }
}
