//! One pass over a snapshot, in which every rule sees each thing while it is at hand.

use foldhash::{HashMap, HashMapExt};

use super::judgement::DELAY_BOUNDS;
use super::past::AuditedEntity;
use super::sibling_feeds::NextPrediction;
use super::{Audit, SnapshotContext, Verdicts, Visit};
use crate::model::text::lossy;
use crate::model::{Finding, Severity, share};
use crate::realtime::wire::{FeedEntity, filled};
use crate::resolve::{Mention, Resolution, RunKey};
use crate::rules::checks::routes_hit;
use crate::rules::{Check, Flaw, Rule, Scope, TimedTrips, Verdict};

pub(super) struct Walk {
    pub verdicts: Verdicts,
    pub audited: usize,
    pub delays: [u32; DELAY_BOUNDS.len() + 1],
    pub audited_entities: HashMap<u64, AuditedEntity>,
    pub next_predictions: HashMap<RunKey, NextPrediction>,
    timed_trips: TimedTrips,
}

/// One rule's counts so far.
#[derive(Default)]
struct FlawCount<'a> {
    count: usize,
    of: usize,
    things: Option<&'static str>,
    examples: Vec<String>,
    most_examples: usize,
    /// The affected stop updates of matched, uncancelled trips, and those trips.
    costly: usize,
    costly_trips: Vec<&'a Mention<'a>>,
}

impl FlawCount<'_> {
    fn note(&mut self, things: &'static str, fault: Flaw, label: impl FnOnce() -> String) {
        self.of += 1;
        if let Some(detail) = fault {
            self.hit(things, || if detail.is_empty() { label() } else { format!("{}: {detail}", label()) });
        }
    }

    fn hit(&mut self, things: &'static str, example: impl FnOnce() -> String) {
        self.count += 1;
        self.things.get_or_insert(things);
        if self.count <= self.most_examples {
            self.examples.push(example());
        }
    }
}

/// One check of one rule, with its own counts so that "3 of 40" compares like with like.
struct Counter<'a> {
    rule: &'static Rule,
    check: &'static Check,
    tally: FlawCount<'a>,
}

fn entity_label(entity: &FeedEntity) -> String {
    format!("entity {}", lossy(filled(&entity.id).unwrap_or(b"without an id")))
}

impl Walk {
    pub fn over<'a>(context: &SnapshotContext<'a>, chosen: &[&'a Mention<'a>]) -> Self {
        let mut walk = Self {
            verdicts: Vec::new(),
            audited: chosen.len(),
            delays: Default::default(),
            audited_entities: HashMap::with_capacity(chosen.len()),
            next_predictions: HashMap::with_capacity(chosen.len()),
            timed_trips: TimedTrips::default(),
        };
        let mut counters = walk.prepare(context);
        counters.iter_mut().for_each(|counter| counter.see_entities(context));

        // Rules that look at whole snapshots have no part in the loop over trips.
        counters.sort_by_key(|counter| !counter.is_for_trips());
        let for_trips = counters.partition_point(Counter::is_for_trips);
        let (mut spare, mut stops_at_stake) = (Vec::<Visit>::new(), 0);
        for &mention in chosen {
            let audit = Audit::of(context, mention, spare);
            let is_matched = !matches!(
                audit.resolution,
                Resolution::UnknownId | Resolution::Extra | Resolution::UnknownRelationship
            );
            let at_stake = is_matched && !audit.relationship.is_cancelled();
            stops_at_stake += if at_stake { audit.visits.len() } else { 0 };
            counters[..for_trips]
                .iter_mut()
                .for_each(|counter| counter.see_trip(context, &audit, at_stake.then_some(mention)));
            walk.take_notes(context, &audit);
            spare = audit.visits;
        }

        counters.sort_by_key(|counter| counter.rule.name);
        for group in counters.chunk_by_mut(|a, b| a.rule.name == b.rule.name) {
            walk.verdicts.push((group[0].rule, conclude(context, group, stops_at_stake, walk.timed_trips)));
        }
        walk
    }

    /// The checks that have something to look at. A rule whose needs are not met is skipped here.
    fn prepare<'a>(&mut self, context: &SnapshotContext) -> Vec<Counter<'a>> {
        let has_updates = context.mentions.iter().any(|mention| mention.update.is_some());
        let has_positions = context.mentions.iter().any(|mention| mention.position.is_some());
        let has_alerts = context.entities().any(|entity| entity.alert.is_some());
        let applies = |check: &&Check| match check {
            Check::Poll(_) | Check::Schedule(_) => false,
            Check::Snapshot(Scope::Any, _) => true,
            Check::Snapshot(Scope::Trips, _) | Check::AfterAudit(_) => {
                context.feed.kind.carries_trips() || has_updates || has_positions
            }
            Check::Header(_) => context.snapshot.header.is_some(),
            Check::Entity(_) => !context.snapshot.entities.is_empty(),
            Check::Alert(_) | Check::Selector(_) => has_alerts,
            Check::Trip(_) => has_updates || has_positions,
            Check::Update(_) | Check::Stop(_) => has_updates,
            Check::Position(_) | Check::Snapshot(Scope::Positions, _) => has_positions,
        };
        let mut counters = Vec::new();
        for rule in Rule::all().filter(|rule| rule.checks.iter().any(|check| applies(&check))) {
            let muted = context.settings().mutes(&rule.id()).then_some("it is muted");
            match muted.or_else(|| rule.needs.iter().find_map(|need| context.lacks(*need))) {
                Some(reason) => self.verdicts.push((rule, Verdict::Skipped(reason))),
                None => counters.extend(rule.checks.iter().filter(applies).map(|check| Counter {
                    rule,
                    check,
                    tally: FlawCount { most_examples: context.settings().examples, ..FlawCount::default() },
                })),
            }
        }
        counters
    }

    fn take_notes(&mut self, context: &SnapshotContext, audit: &Audit) {
        let now = context.now();
        if let Some(horizon) = audit.horizon() {
            self.timed_trips.all += 1;
            self.timed_trips.finished +=
                usize::from(now.unix().saturating_sub(horizon) > context.stale_after());
        }
        if let Some(lateness) = audit.lateness(now) {
            self.delays[DELAY_BOUNDS.partition_point(|bound| *bound <= lateness)] += 1;
        }
        self.audited_entities.extend(AuditedEntity::of(audit));
        self.next_predictions.extend(NextPrediction::of(audit, now));
    }
}

impl<'a> Counter<'a> {
    fn is_for_trips(&self) -> bool {
        matches!(self.check, Check::Trip(_) | Check::Update(_) | Check::Position(_) | Check::Stop(_))
    }

    fn see_entities(&mut self, context: &SnapshotContext) {
        let tally = &mut self.tally;
        let alerts = context.entities().filter_map(|entity| Some((entity, entity.alert.as_deref()?)));
        match self.check {
            Check::Header(check) => {
                context
                    .snapshot
                    .header
                    .iter()
                    .for_each(|it| tally.note(HEADER, check(context, it), || "header".to_owned()));
            }
            Check::Entity(check) => {
                context
                    .entities()
                    .for_each(|it| tally.note("entities", check(context, it), || entity_label(it)));
            }
            Check::Alert(check) => {
                alerts.for_each(|(entity, alert)| {
                    tally.note("alerts", check(context, alert), || entity_label(entity))
                });
            }
            Check::Selector(check) => {
                for (entity, alert) in alerts {
                    for selector in &alert.informed_entity {
                        tally.note("alert selectors", check(context, selector), || entity_label(entity));
                    }
                }
            }
            _ => {}
        }
    }

    fn see_trip(&mut self, context: &SnapshotContext, audit: &Audit, at_stake: Option<&'a Mention<'a>>) {
        let tally = &mut self.tally;
        match (self.check, audit.position) {
            (Check::Trip(check), _) => tally.note("entities", check(context, audit), || audit.label()),
            (Check::Update(check), None) => {
                tally.note("trip updates", check(context, audit), || audit.label())
            }
            (Check::Position(check), Some(position)) => {
                tally.note("vehicles", check(context, audit, position), || audit.label());
            }
            (Check::Stop(check), None) => {
                let before = tally.count;
                tally.of += audit.visits.len();
                let mut rest = audit.visits.as_slice();
                while let Some(found) = check(audit, rest) {
                    tally.hit("stop updates", || audit.label_visit(&rest[found]));
                    rest = &rest[found + 1..];
                }
                if let Some(mention) =
                    at_stake.filter(|_| tally.count > before && self.rule.severity == Severity::Critical)
                {
                    tally.costly += tally.count - before;
                    tally.costly_trips.push(mention);
                }
            }
            _ => {}
        }
    }
}

const HEADER: &str = "header";

/// One verdict from all the checks of a rule.
fn conclude(
    context: &SnapshotContext,
    counters: &mut [Counter],
    stops_at_stake: usize,
    timed: TimedTrips,
) -> Verdict {
    let rule = counters[0].rule;
    match counters[0].check {
        Check::Snapshot(_, check) => return check(context),
        Check::AfterAudit(check) => return check(context, timed),
        _ => {}
    }
    // A rule that can be critical rests on stop updates; with none at stake, it has not been put to the test.
    let weighs_stops = rule.severity == Severity::Critical;
    let hits: Vec<_> =
        counters.iter_mut().map(|it| std::mem::take(&mut it.tally)).filter(|it| it.count > 0).collect();
    let things = match hits.as_slice() {
        [] if weighs_stops && stops_at_stake == 0 => return Verdict::Undecided,
        [] => return Verdict::Pass,
        [first, rest @ ..] if rest.iter().all(|other| other.things == first.things) => {
            first.things.unwrap_or_default()
        }
        _ => "items",
    };
    let total = |part: fn(&FlawCount) -> usize| hits.iter().map(part).sum::<usize>();
    let examples = hits.iter().flat_map(|tally| tally.examples.iter().cloned());
    let mut finding =
        rule.counted(context.settings(), total(|it| it.count), total(|it| it.of), things, examples);
    if rule.least_share > 0.0 && (finding.share < rule.least_share || finding.count < finding.of.min(3)) {
        return Verdict::Pass;
    }
    if things == HEADER {
        finding.message = rule.fault.to_owned();
    }
    if !weighs_stops {
        return finding.into();
    }
    let trips: Vec<_> = hits.iter().flat_map(|tally| tally.costly_trips.iter().copied()).collect();
    let ids = trips.iter().filter_map(|mention| mention.trip_id()).map(|id| lossy(id).into_owned());
    let affected = share(total(|it| it.costly), stops_at_stake).unwrap_or(0.0);
    let ids = itertools::Itertools::sorted(ids).collect();
    let finding = Finding { share: affected, routes: routes_hit(context, &trips), ids, ..finding };
    let costs_riders =
        context.service.is_none_or(|service| service.in_service && trips.len() >= service.minimum);
    let measure = if costs_riders { affected } else { 0.0 };
    Verdict::graded(finding, measure, context.settings().stop_threshold, costs_riders, Severity::Error)
}
