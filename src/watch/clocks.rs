//! What each host's clock reads, which tells a wrong clock of ours from a stale feed.

use crate::model::{Feed, Poll};
use crate::realtime::header_time;

/// Clocks within this many seconds of each other agree.
const SLACK: i64 = 120;

#[derive(Default)]
pub(super) struct HostClock {
    by_date: Series,
    by_feed: Series,
    offset: Option<Offset>,
}

/// How far a host's clock is ahead of ours.
#[derive(Clone, Copy)]
struct Offset {
    seconds: i64,
    /// From its Date header, not just from a feed's timestamps.
    is_stated: bool,
}

/// Successive readings of one clock. A cache can repeat one for ever, so only a clock that runs is believed.
#[derive(Default)]
struct Series {
    /// Theirs and ours, when theirs was first seen to read so.
    last: Option<(i64, i64)>,
    runs: Option<bool>,
}

impl Series {
    /// The offset, unless the clock stands still or jumps. `first` says whether to believe a first reading.
    fn offset(&mut self, theirs: i64, ours: i64, first: bool) -> Option<i64> {
        match self.last {
            Some((last, at)) if last == theirs && ours - at > 2 => self.runs = Some(false),
            Some((last, _)) if last == theirs => {}
            earlier => {
                self.runs =
                    earlier.map(|(last, at)| theirs > last && ((theirs - last) - (ours - at)).abs() <= SLACK);
                self.last = Some((theirs, ours));
            }
        }
        self.runs.unwrap_or(first).then_some(theirs - ours)
    }
}

impl HostClock {
    pub fn read(&mut self, feed: &Feed, poll: &Poll) {
        let ours = poll.at.unix();
        let stamp = match &poll.outcome {
            Ok(body) if feed.kind.carries_trips() => header_time(body),
            _ => None,
        };
        let stated = poll.server_time.and_then(|date| self.by_date.offset(date.unix(), ours, true));
        let implied = stamp.and_then(|stamp| self.by_feed.offset(stamp, ours, false));
        self.offset = match (stamp.map(|stamp| stamp - ours), stated) {
            // A feed that is fresh by our clock vouches for it, whatever the web server's says.
            (Some(seconds), _) if seconds.abs() <= SLACK => Some(Offset { seconds, is_stated: false }),
            (_, Some(seconds)) => Some(Offset { seconds, is_stated: true }),
            (None, None) if poll.server_time.is_none() => self.offset,
            _ => implied.map(|seconds| Offset { seconds, is_stated: false }),
        };
    }

    /// How far other clocks are ahead of ours, if this one differs and the others take its side.
    pub fn our_error<'a>(&self, all: impl Iterator<Item = &'a Self> + Clone) -> Option<i64> {
        let own = self.offset.filter(|offset| offset.seconds.abs() > SLACK)?;
        let near = |wanted: i64| {
            all.clone().filter_map(|it| it.offset).filter(|it| (it.seconds - wanted).abs() <= SLACK).count()
        };
        let (with_it, with_us) = (near(own.seconds), near(0));
        // With nobody on our side, it is our word against the server's.
        ((with_it >= 3 && with_it > with_us) || (own.is_stated && with_us == 0)).then_some(own.seconds)
    }
}
