//! Agencies and their feeds, each with the settings that it inherits.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;

use super::file::{self, OneOrMany, Text, items};
use super::values::{parse_address, parse_share, parse_size, parse_zone};
use super::{Reader, Spot};
use crate::model::text::printable;
use crate::model::{
    Agency, AgencyMail, Cadence, Feed, FeedId, FeedKind, Maintenance, Redactor, RuleSetting, Settings, Target,
};
use crate::rules::Rule;

/// Any faster is a typo, and would get our address banned.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(50);

fn parse_digest(text: &str) -> Result<Option<Cadence>, String> {
    match text.to_lowercase().as_str() {
        "weekly" | "true" | "yes" | "on" => Ok(Some(Cadence::Weekly)),
        "monthly" => Ok(Some(Cadence::Monthly)),
        "off" | "false" | "no" => Ok(None),
        _ => Err("expected weekly, monthly or off".to_owned()),
    }
}

fn parse_mail(text: &str) -> Result<AgencyMail, String> {
    match text.to_lowercase().as_str() {
        "on" | "true" | "yes" => Ok(AgencyMail::On),
        "review" => Ok(AgencyMail::Review),
        "off" | "false" | "no" => Ok(AgencyMail::Off),
        _ => Err("expected on, review or off".to_owned()),
    }
}

impl Reader<'_> {
    pub(super) fn agencies(
        &mut self,
        file: &file::File,
        templates_dir: Option<&std::path::Path>,
    ) -> Vec<Arc<Agency>> {
        let targets = self.targets(&file.targets).unwrap_or(Target::USUAL.into());
        let built_in = Arc::new(Settings { targets, ..Settings::default() });
        let defaults =
            file.defaults.as_ref().map_or(Arc::clone(&built_in), |it| self.settings(it, &built_in));
        let mail =
            file.mail.as_ref().and_then(|mail| self.parse(&mail.agencies, parse_mail)).unwrap_or_default();
        let mut first_uses: HashMap<String, Spot> = HashMap::new();
        let mut agencies = Vec::new();
        for entry in &file.agencies {
            let id = &entry.id;
            if self.is_an_id(id)
                && let Some(first) = first_uses.insert(id.text.to_lowercase(), id.at)
            {
                self.mistake(
                    id.at,
                    format!(
                        "duplicate id `{}`, also on line {}; give each agency its own",
                        id.text, first.line
                    ),
                );
            }
            self.agency = Some(id.text.clone());
            agencies.push(Arc::new(self.agency(entry, &defaults, mail, templates_dir)));
        }
        self.agency = None;
        agencies
    }

    pub(super) fn is_an_id(&mut self, id: &Text) -> bool {
        let is_plain = |character: char| character.is_alphanumeric() || "-_.~".contains(character);
        let is_good = !id.text.trim_matches('.').is_empty()
            && id.text.chars().count() <= 120
            && id.text.chars().all(is_plain);
        if !is_good {
            self.mistake(
                id.at,
                "an id is made of letters, digits, `-`, `_` and `.`; put the full name under `name`",
            );
        }
        is_good
    }

    fn maintenance(&mut self, entry: &file::Maintenance) -> Option<Maintenance> {
        let advice = |error| format!("expected a cron expression such as \"0 2 * * SUN\" ({error})");
        let starts = self.parse(&Some(entry.cron.clone()), |text| text.parse().map_err(advice));
        let length = self.duration(&Some(entry.length.clone()), Duration::from_secs(1));
        Some(Maintenance { starts: starts?, length: length? })
    }

    fn agency(
        &mut self,
        entry: &file::Agency,
        defaults: &Arc<Settings>,
        mail: AgencyMail,
        templates_dir: Option<&std::path::Path>,
    ) -> Agency {
        let settings = self.settings(&entry.settings, defaults);
        let users = entry.users.map_or(0, u64::from);
        let lists = [&entry.schedule, &entry.trip_updates, &entry.vehicle_positions, &entry.alerts];
        let mut feeds: Vec<Feed> = Vec::new();
        let mut secrets = Redactor::default();
        for (kind, list) in FeedKind::ALL.into_iter().zip(lists) {
            for (ordinal, feed) in items(list).iter().enumerate() {
                let (address, details) = match feed {
                    file::Feed::Address(address) => (address, None),
                    file::Feed::Detailed(details) => (&details.url, Some(&**details)),
                };
                let source = self.source(kind, address, details);
                let id = FeedId::new(&entry.id.text, kind, &source.shown);
                if feeds.iter().any(|other| other.id == id) {
                    self.mistake(address.at, format!("duplicate address under `{}`; remove one", kind.key()));
                }
                self.spots.insert(id.clone(), address.at);
                secrets.include(&source.secrets);
                feeds.push(Feed {
                    id,
                    kind,
                    ordinal,
                    source,
                    users: details.and_then(|it| it.users).map_or(users, u64::from),
                    settings: details
                        .map_or(Arc::clone(&settings), |it| self.settings(&it.settings, &settings)),
                    rewrite: details.and_then(|it| it.rewrite.clone()),
                });
            }
        }
        if feeds.iter().all(|feed| feed.kind == FeedKind::Schedule) {
            self.mistake(
                entry.id.at,
                "the agency has no realtime feed; add `trip_updates`, `vehicle_positions` or `alerts`",
            );
        }
        let language = |text: &str| {
            let language = text.to_lowercase();
            let is_supplied = templates_dir.is_some_and(|dir| dir.join("email").join(&language).is_dir());
            let advice = "expected en, fr, or a language that `templates_dir` has under email/";
            (["en", "fr"].contains(&language.as_str()) || is_supplied)
                .then_some(language)
                .ok_or(advice.to_owned())
        };
        Agency {
            id: entry.id.text.clone().into(),
            name: printable(&entry.name.as_ref().unwrap_or(&entry.id).text, 120),
            users,
            partner: entry.partner.unwrap_or(false),
            language: self.parse(&entry.language, language).unwrap_or_else(|| "en".to_owned()),
            timezone: self.parse(&entry.timezone, parse_zone),
            contacts: self.addresses(&entry.contacts),
            subscribers: self.addresses(&entry.subscribers),
            digest: self.parse(&entry.digest, parse_digest).flatten(),
            mail: self.parse(&entry.mail, parse_mail).unwrap_or(mail),
            vendor: entry.vendor.as_ref().map(|id| id.text.clone()),
            maintenance: entry.maintenance.iter().flatten().filter_map(|it| self.maintenance(it)).collect(),
            feeds,
            secrets,
        }
    }

    pub(super) fn addresses(&mut self, list: &Option<OneOrMany<Text>>) -> Vec<String> {
        // `check` sends no mail, so these variables are not among an agency's needs.
        let agency = self.agency.take();
        let parsed = items(list)
            .iter()
            .filter_map(|text| self.expanded(text, &mut Redactor::default(), parse_address));
        let addresses = parsed.unique().collect();
        self.agency = agency;
        addresses
    }

    fn settings(&mut self, entry: &file::Settings, inherited: &Arc<Settings>) -> Arc<Settings> {
        let mut settings = Settings::clone(inherited);
        for (value, target, least) in [
            (&entry.interval, &mut settings.interval, SHORTEST_INTERVAL),
            (&entry.escalated_interval, &mut settings.escalated_interval, SHORTEST_INTERVAL),
            (&entry.schedule_interval, &mut settings.schedule_interval, SHORTEST_INTERVAL),
            (&entry.timeout, &mut settings.timeout, SHORTEST_INTERVAL),
            (&entry.schedule_timeout, &mut settings.schedule_timeout, SHORTEST_INTERVAL),
            (&entry.stale_after, &mut settings.stale_after, Duration::from_secs(1)),
            (&entry.open_after, &mut settings.open_after, Duration::ZERO),
            (&entry.close_after, &mut settings.close_after, Duration::ZERO),
        ] {
            *target = self.duration(value, least).unwrap_or(*target);
        }
        for (value, target) in [
            (&entry.trip_threshold, &mut settings.trip_threshold),
            (&entry.stop_threshold, &mut settings.stop_threshold),
            (&entry.stale_threshold, &mut settings.stale_threshold),
            (&entry.coverage_threshold, &mut settings.coverage_threshold),
            (&entry.unreliable_threshold, &mut settings.unreliable_threshold),
        ] {
            *target = self.parse(value, parse_share).unwrap_or(*target);
        }
        settings.schedule_memory =
            self.parse(&entry.schedule_memory, parse_size).unwrap_or(settings.schedule_memory);
        settings.sample = self.parse(&entry.sample, str::parse).unwrap_or(settings.sample);
        settings.minimum_trips = entry.minimum_trips.unwrap_or(settings.minimum_trips);
        settings.measure_accuracy = entry.measure_accuracy.unwrap_or(settings.measure_accuracy);
        settings.only_deviations = entry.only_deviations.unwrap_or(settings.only_deviations);
        settings.targets = self.targets(&entry.targets).unwrap_or(settings.targets);

        let graded =
            entry.severity.iter().flatten().map(|(rule, word)| (rule.as_str(), word.text.as_str(), word.at));
        let muted = items(&entry.mute).iter().map(|rule| (rule.text.as_str(), "off", rule.at));
        for (rule, word, at) in graded.chain(muted) {
            match (
                Rule::find(rule),
                RuleSetting::WORDS.iter().find(|(known, _)| word.eq_ignore_ascii_case(known)),
            ) {
                (Ok(rules), Some((_, setting))) => {
                    settings.rules.extend(rules.iter().map(|rule| (rule.id(), *setting)))
                }
                (Err(problem), _) => self.mistake(at, problem),
                (_, None) => self.mistake(at, "expected off, warning, error or critical"),
            }
        }
        if settings == **inherited { Arc::clone(inherited) } else { Arc::new(settings) }
    }
}
