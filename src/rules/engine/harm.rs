//! Where the measure of harm meets the rules: the reason that lost the most runs is made critical.

use itertools::Itertools;

use super::{SnapshotContext, Verdicts};
use crate::measure::{Excess, Extent, Losses};
use crate::model::text::{counted, lossy, span};
use crate::model::{Finding, FindingKind, Loss, Severity, share};
use crate::rules::{Rule, Verdict, named};

/// Returns the rule that is the root cause, if riders are losing.
pub(super) fn raise_root_cause(context: &SnapshotContext, verdicts: &mut Verdicts) -> Option<&'static Rule> {
    let losses = context.losses?;
    let excess = losses.excess?;
    let rule = match excess.extent {
        Extent::Everything if excess.loss.is_silence() => &named::EMPTY,
        _ => Rule::explaining(excess.loss)?,
    };
    let own = verdicts.iter().position(|(other, _)| *other == rule).map(|at| verdicts.swap_remove(at).1);
    let mut finding = match own {
        Some(skipped @ Verdict::Skipped(_)) => {
            verdicts.push((rule, skipped));
            return None;
        }
        // A rule with a threshold of its own has already said what it measured.
        Some(Verdict::Fail(finding) | Verdict::BelowHalfThreshold(finding))
            if rule.severity == Severity::Critical =>
        {
            *finding
        }
        Some(Verdict::Fail(finding)) if !excess.loss.is_silence() => {
            Finding { examples: finding.examples, ..rule.about_excess(context, losses, excess) }
        }
        _ => rule.about_excess(context, losses, excess),
    };
    finding.severity = Severity::Critical;
    verdicts.push((rule, finding.into()));
    Some(rule)
}

impl Rule {
    fn about_excess(&self, context: &SnapshotContext, losses: &Losses, excess: Excess) -> Finding {
        if !excess.loss.is_silence() {
            return Finding { share: losses.share, ..self.about_lost_runs(context, losses, excess.runs) };
        }
        let mut finding = self.about_missing_runs(context, losses, excess.runs);
        finding.share = losses.share;
        if excess.extent == Extent::Routes {
            let routes = counted(losses.routes.len(), "usually served route");
            finding.message = format!(
                "no run has had realtime for {} on {routes}",
                span(context.now().since(excess.since))
            );
        }
        match excess.loss {
            Loss::NoData => {
                finding.kind = Some(FindingKind::NoData);
                finding.message += "; the feed lists them with no prediction or position";
            }
            Loss::Added => {
                finding.kind = Some(FindingKind::Added);
                finding.message += "; the feed has ADDED trips in their place";
            }
            _ if excess.extent == Extent::Everything => finding.kind = Some(FindingKind::OtherTrips),
            _ => {}
        }
        finding
    }

    pub(in crate::rules) fn about_missing_runs(
        &self,
        context: &SnapshotContext,
        losses: &Losses,
        missing: usize,
    ) -> Finding {
        let served = losses.tally.served();
        let is_losing = |route: &&crate::measure::RouteTally| losses.routes.contains(&route.route);
        let worst_first = losses
            .tally
            .routes
            .iter()
            .filter(is_losing)
            .sorted_by_key(|it| it.served.cast_signed() - it.expected.cast_signed());
        let examples = worst_first
            .take(context.settings().examples)
            .map(|it| format!("route {}: {} of {} runs", it.route.name, it.served, it.expected));
        let how_many = if served.served == 0 { "none".to_owned() } else { format!("only {}", served.served) };
        Finding {
            count: missing.min(served.expected),
            of: served.expected,
            share: share(missing, served.expected).unwrap_or(1.0).min(1.0),
            examples: examples.collect(),
            ..self
                .finding(format!("{how_many} of {} under way have realtime", counted(served.expected, "run")))
        }
    }

    fn about_lost_runs(&self, context: &SnapshotContext, losses: &Losses, count: usize) -> Finding {
        let lost = losses.tally.lost.iter().filter(|run| self.explains.contains(&run.loss));
        let ids =
            lost.map(|run| lossy(context.schedules()[run.schedule].trip_ids.name(run.trip)).into_owned());
        let ids: Vec<_> = ids.sorted().dedup().collect();
        let examples = ids.iter().take(context.settings().examples).map(|id| format!("trip {id}"));
        let finding = self.counted(
            context.settings(),
            count.min(losses.expected()),
            losses.expected(),
            "runs under way",
            examples,
        );
        Finding { ids, ..finding }
    }

    /// The check of a rule that only names a loss: it fails from the minimum of runs.
    pub(in crate::rules) fn over_lost_runs(&self, context: &SnapshotContext) -> Verdict {
        let Some(losses) = context.losses else { return Verdict::Undecided };
        match self.explains.iter().map(|loss| losses.lost_to(*loss)).sum() {
            lost if lost >= context.minimum().max(1) => self.about_lost_runs(context, losses, lost).into(),
            _ => Verdict::Pass,
        }
    }
}
