//! A scorecard's days, laid out as months.

use serde::Serialize;
use serde_json::json;

use super::Locale;
use crate::measure::scorecard::{Availability, Day, Period, Scorecard};

/// How good a share is, for colour. The figure always stands beside it.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Grade {
    Good,
    Fair,
    Poor,
    /// Out of service throughout.
    Idle,
    Unknown,
}

impl Grade {
    pub fn of_share(share: f64) -> Self {
        match share {
            0.95.. => Self::Good,
            0.8.. => Self::Fair,
            _ => Self::Poor,
        }
    }

    pub fn of_card(card: &Scorecard) -> Self {
        if card.never_passed { Self::Unknown } else { Self::of(&card.summary.availability) }
    }

    fn of(availability: &Availability) -> Self {
        match availability.headline() {
            Some((_, share)) => Self::of_share(share),
            None if availability.unknown_share() < 0.5 => Self::Idle,
            None => Self::Unknown,
        }
    }
}

#[derive(Serialize)]
pub struct Month {
    name: String,
    days: Vec<Cell>,
}

#[derive(Serialize)]
struct Cell {
    day: i8,
    /// From 1, for Monday.
    column: i8,
    grade: Grade,
    figure: String,
    is_partly_unknown: bool,
    description: String,
}

fn cell(locale: Locale, day: &Day) -> Cell {
    let (availability, grade) = (&day.availability, Grade::of(&day.availability));
    let share = availability.headline().map(|(_, share)| share);
    let time = |seconds: i64| (seconds >= 60).then(|| locale.seconds(seconds));
    let values = json!({
        "date": locale.date(day.date),
        "share": share.map(|share| locale.precise(share)),
        "down": time(availability.down_seconds),
        "unknown": time(availability.unknown_seconds),
    });
    Cell {
        day: day.date.day(),
        column: day.date.weekday().to_monday_one_offset(),
        grade,
        figure: match share {
            Some(share) => ((share * 100.0 + 1e-9).floor()).to_string(),
            None if grade == Grade::Idle => "–".to_owned(),
            None => "?".to_owned(),
        },
        is_partly_unknown: share.is_some() && availability.unknown_share() >= 0.1,
        description: locale.with("card.day", &values),
    }
}

pub(super) fn months(locale: Locale, days: &[Day]) -> Vec<Month> {
    let month = |days: &[Day]| Month {
        name: locale.period(Period::month_of(days[0].date)),
        days: days.iter().map(|day| cell(locale, day)).collect(),
    };
    days.chunk_by(|a, b| a.date.month() == b.date.month()).map(month).collect()
}
