//! The geometry of a time chart. The template draws it as plain SVG.

use serde::Serialize;

use crate::measure::Totals;
use crate::model::Time;
use crate::store::Bucket;

/// The drawing is 1000 wide and 100 high, and is stretched to fit.
const WIDTH: f64 = 1000.0;
const HEIGHT: f64 = 100.0;

pub(super) struct Axis {
    pub from: Time,
    pub to: Time,
    /// Seconds in a bucket.
    pub step: i64,
}

#[derive(Serialize)]
pub(super) struct Chart {
    title: &'static str,
    /// An SVG path, broken where nothing is known.
    line: String,
    top: String,
    mean: Option<String>,
}

#[derive(Serialize)]
pub(super) struct Band {
    x: String,
    width: String,
}

impl Axis {
    fn x(&self, time: Time) -> f64 {
        time.since(self.from).div_duration_f64(self.to.since(self.from)).min(1.0) * WIDTH
    }

    fn end_of(&self, bucket: &Bucket) -> Time {
        Time::from_unix(bucket.start.unix() + self.step)
    }

    pub fn band(&self, from: Time, to: Time) -> Band {
        let width = (self.x(to) - self.x(from)).max(4.0);
        Band { x: format!("{:.1}", self.x(from).min(WIDTH - width)), width: format!("{width:.1}") }
    }

    /// The stretches that were mostly out of service.
    pub fn idle_bands(&self, buckets: &[Bucket]) -> Vec<Band> {
        let idle: Vec<_> =
            buckets.iter().filter(|it| it.totals.idle_ms > it.totals.up_ms + it.totals.down_ms).collect();
        let stretches = idle.chunk_by(|a, b| self.end_of(a) == b.start);
        stretches
            .map(|stretch| self.band(stretch[0].start, self.end_of(stretch[stretch.len() - 1])))
            .collect()
    }

    /// The scale runs from 0 to at least `least_top`.
    pub fn chart(
        &self,
        title: &'static str,
        buckets: &[Bucket],
        measure: fn(&Totals) -> Option<f64>,
        least_top: f64,
        write: fn(f64) -> String,
    ) -> Chart {
        let points: Vec<_> =
            buckets.iter().filter_map(|bucket| Some((bucket, measure(&bucket.totals)?))).collect();
        let top = points.iter().map(|(_, value)| *value).fold(least_top, f64::max);
        let mut line = String::new();
        let mut pen_at = None;
        for (bucket, value) in &points {
            let y = HEIGHT - 3.0 - value / top * (HEIGHT - 6.0);
            let verb = if pen_at.replace(self.end_of(bucket)) == Some(bucket.start) { 'L' } else { 'M' };
            line += &format!("{verb}{:.1} {y:.1}H{:.1}", self.x(bucket.start), self.x(self.end_of(bucket)));
        }
        let all: Totals = buckets.iter().map(|bucket| bucket.totals).sum();
        Chart { title, line, top: write(top), mean: measure(&all).map(write) }
    }
}
