//! The predictions of one run that wait for their arrivals. They lie side by side, since each arrival reads them all.

use std::collections::VecDeque;

const NO_PREDICTION: i16 = i16::MIN;

/// What one poll said: `count` offsets, for the stops from `first_stop` on.
#[derive(Clone, Copy)]
struct Forecast {
    at: i64,
    first_stop: u32,
    count: u32,
}

/// Oldest first.
#[derive(Default)]
pub(super) struct Waiting {
    forecasts: VecDeque<Forecast>,
    /// Seconds after the poll.
    offsets: Vec<i16>,
}

impl Forecast {
    fn time(self, offset: i16) -> Option<i64> {
        (offset != NO_PREDICTION).then(|| self.at + i64::from(offset))
    }
}

impl Waiting {
    /// Each prediction is a stop and a time.
    pub fn add(&mut self, at: i64, predictions: &[(usize, i64)]) {
        let stops = || predictions.iter().map(|(stop, _)| *stop);
        let Some((first, last)) = stops().min().zip(stops().max()) else { return };
        let (start, count) = (self.offsets.len(), last - first + 1);
        self.offsets.resize(start + count, NO_PREDICTION);
        for (stop, time) in predictions {
            self.offsets[start + stop - first] =
                (time - at).clamp((-i16::MAX).into(), i16::MAX.into()) as i16;
        }
        self.forecasts.push_back(Forecast { at, first_stop: first as u32, count: count as u32 });
    }

    /// When each prediction of a stop was made, and its time.
    pub fn of(&self, stop: usize) -> impl Iterator<Item = (i64, i64)> {
        let mut rest = self.offsets.as_slice();
        self.forecasts.iter().filter_map(move |forecast| {
            let offsets = rest.split_off(..forecast.count as usize)?;
            let offset = offsets.get(stop.checked_sub(forecast.first_stop as usize)?)?;
            Some((forecast.at, forecast.time(*offset)?))
        })
    }

    /// Gives when the oldest forecast was made, and its stops and times, if that was before `time`.
    pub fn take_before(&mut self, time: i64) -> Option<(i64, impl Iterator<Item = (usize, i64)>)> {
        let forecast = self.forecasts.pop_front_if(|oldest| oldest.at < time)?;
        let offsets = (forecast.first_stop as usize..).zip(self.offsets.drain(..forecast.count as usize));
        Some((forecast.at, offsets.filter_map(move |(stop, offset)| Some((stop, forecast.time(offset)?)))))
    }
}
