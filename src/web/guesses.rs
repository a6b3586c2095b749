//! Slowing down whoever tries passwords. The right one is slowed too, or its speed would give it away.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr};
use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

use crate::model::lock;

const COST_OF_A_GUESS: Duration = Duration::from_secs(1);
/// A client may owe this much before it has to wait.
const CREDIT: Duration = Duration::from_secs(10);
const LONGEST_WAIT: Duration = Duration::from_secs(10);
const LOG_EVERY: Duration = Duration::from_mins(1);
const MOST_CLIENTS: usize = 10_000;

#[derive(Default)]
pub(super) struct Guesses(Mutex<HashMap<IpAddr, Client>>);

struct Client {
    paid_off_at: Instant,
    wrong: u64,
    logged_at: Option<Instant>,
}

pub(super) struct TooMany;

/// One customer has a whole /64 to choose from.
fn network(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(ip) => Ipv6Addr::from_bits(ip.to_bits() >> 64 << 64).into(),
        v4 => v4,
    }
}

impl Guesses {
    /// Gives `is_right` back once it is the client's turn to learn it.
    pub async fn answer(&self, address: IpAddr, is_right: bool) -> Result<bool, TooMany> {
        let turn = self.book(network(address), is_right)?;
        if turn > Instant::now() {
            tokio::time::sleep_until(turn).await;
        }
        Ok(is_right)
    }

    fn book(&self, address: IpAddr, is_right: bool) -> Result<Instant, TooMany> {
        let (mut clients, now) = (lock(&self.0), Instant::now());
        let owed =
            clients.get(&address).map_or(Duration::ZERO, |it| it.paid_off_at.saturating_duration_since(now));
        let wait = owed.saturating_sub(CREDIT);
        if wait > LONGEST_WAIT {
            return Err(TooMany);
        } else if is_right {
            return Ok(now + wait);
        }
        if clients.len() >= MOST_CLIENTS {
            clients.retain(|_, client| client.paid_off_at > now);
        }
        let client = clients.entry(address).or_insert(Client { paid_off_at: now, wrong: 0, logged_at: None });
        client.paid_off_at = now + owed + COST_OF_A_GUESS;
        client.wrong += 1;
        if client.logged_at.is_none_or(|at| at.elapsed() >= LOG_EVERY) {
            tracing::warn!("wrong password from {address} ({} so far)", client.wrong);
            client.logged_at = Some(now);
        }
        Ok(now + wait)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn guesses_are_answered_one_a_second_however_many_come_at_once_and_other_clients_are_not_slowed() {
        let (guesses, started) = (Guesses::default(), Instant::now());
        let (guesser, other) = ("2001:db8::1".parse().unwrap(), "192.0.2.1".parse().unwrap());
        let answers = join_all((0..1000).map(|_| guesses.answer(guesser, false))).await;
        assert_eq!((answers.iter().flatten().count(), started.elapsed()), (21, LONGEST_WAIT));
        assert!(guesses.answer(other, true).await.is_ok() && started.elapsed() == LONGEST_WAIT);
        assert!(guesses.answer("2001:db8::2".parse().unwrap(), true).await.is_ok());
        assert_eq!(started.elapsed(), LONGEST_WAIT + COST_OF_A_GUESS);
    }
}
