//! How old a feed's data was, as a distribution that can be added up over days.

/// Each band holds the ages above the bound before it, up to its own, in seconds. The last has no bound.
const BOUNDS: [i64; 19] = [3, 6, 10, 15, 20, 25, 30, 40, 50, 60, 75, 90, 120, 180, 300, 450, 600, 1200, 3600];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Ages([Band; BOUNDS.len() + 1]);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Band {
    ms: i64,
    /// Each age, times the milliseconds for which it held.
    weighted: i64,
}

impl Ages {
    /// The store's columns, in the order of [`Self::values_mut`].
    pub(super) fn columns() -> impl Iterator<Item = String> {
        let bands = BOUNDS.iter().map(|bound| format!("to_{bound}")).chain(["beyond".to_owned()]);
        bands.flat_map(|band| [format!("age_{band}_ms"), format!("age_{band}_weighted")])
    }

    pub(super) fn values_mut(&mut self) -> impl Iterator<Item = &mut i64> {
        self.0.iter_mut().flat_map(|band| [&mut band.ms, &mut band.weighted])
    }

    /// Negative `millis` take it back.
    pub fn add(&mut self, age_seconds: i64, millis: i64) {
        let band = &mut self.0[BOUNDS.partition_point(|bound| *bound < age_seconds)];
        band.ms += millis;
        band.weighted += age_seconds * millis;
    }

    fn total_ms(&self) -> i64 {
        self.0.iter().map(|band| band.ms).sum()
    }

    /// The age that was not exceeded for `share` of the time: the mean of the band in which that falls.
    pub fn quantile(&self, share: f64) -> Option<i64> {
        let (wanted, mut passed) = (self.total_ms() as f64 * share, 0);
        for band in self.0.iter().filter(|band| band.ms > 0) {
            passed += band.ms;
            if passed as f64 >= wanted {
                let mean = band.weighted as f64 / band.ms as f64;
                return Some(mean.round() as i64);
            }
        }
        None
    }

    /// The share of the time in bands whose mean age is above `least` and up to `most`.
    pub fn share_between(&self, least: i64, most: i64) -> Option<f64> {
        let is_between =
            |band: &&Band| band.ms > 0 && (least + 1..=most).contains(&(band.weighted / band.ms));
        crate::model::share(
            self.0.iter().filter(is_between).map(|band| band.ms).sum::<i64>(),
            self.total_ms(),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(ages: impl IntoIterator<Item = i64>) -> Ages {
        let mut all = Ages::default();
        ages.into_iter().for_each(|age| all.add(age, 1000));
        all
    }

    #[test]
    fn a_steady_age_is_given_exactly() {
        assert_eq!([0.5, 0.9].map(|share| of([480; 10]).quantile(share)), [Some(480); 2]);
        assert_eq!(of([]).quantile(0.5), None);
    }

    #[test]
    fn a_quantile_is_on_the_right_side_of_ninety_seconds() {
        assert_eq!(of(1..=100).quantile(0.9), Some(83));
        assert_eq!(of(1..=101).quantile(0.9), Some(96));
    }
}
