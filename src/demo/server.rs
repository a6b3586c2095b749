//! Serving simulated agencies on loopback.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use tokio::net::TcpListener;

use super::City;
use crate::model::{FeedKind, Time, lock, short_hash};

/// What is wrong with an agency's realtime feeds. In a lifelike city, the positions stay well.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Condition {
    #[default]
    Healthy,
    /// This share of trip ids has this prefix.
    Renamed(String, f64),
    Frozen(Time),
    Status(u16),
    Hung,
}

pub struct Simulated {
    pub city: City,
    schedule: Bytes,
    etag: String,
    condition: Mutex<Condition>,
    /// Before each response.
    latency: Duration,
    polls: AtomicUsize,
}

impl Simulated {
    pub fn new(city: City, latency: Duration) -> Arc<Self> {
        let schedule = Bytes::from(city.schedule());
        let etag = format!("\"{}\"", short_hash(&schedule, 12));
        Arc::new(Self {
            city,
            schedule,
            etag,
            condition: Mutex::default(),
            latency,
            polls: AtomicUsize::new(0),
        })
    }

    pub fn set(&self, condition: Condition) {
        *lock(&self.condition) = condition;
    }

    /// How many realtime requests it has had.
    pub fn polls(&self) -> usize {
        self.polls.load(Ordering::Relaxed)
    }

    /// Where one of its feeds is, on a server at `address`.
    pub fn url(&self, address: SocketAddr, kind: FeedKind) -> String {
        format!("http://{address}/{}/{}", self.city.code, kind.key())
    }

    async fn answer(&self, kind: FeedKind, headers: &HeaderMap) -> Response {
        tokio::time::sleep(self.latency).await;
        if kind == FeedKind::Schedule {
            return match headers.get(header::IF_NONE_MATCH) {
                Some(etag) if *etag == self.etag => StatusCode::NOT_MODIFIED.into_response(),
                _ => ([(header::ETAG, self.etag.clone())], self.schedule.clone()).into_response(),
            };
        }
        self.polls.fetch_add(1, Ordering::Relaxed);
        let is_spared = kind == FeedKind::VehiclePositions && self.city.is_lifelike;
        let condition = if is_spared { Condition::Healthy } else { lock(&self.condition).clone() };
        let snapshot = match condition {
            Condition::Healthy => self.city.snapshot(kind, Time::now()),
            Condition::Renamed(prefix, share) => {
                self.city.snapshot(kind, Time::now()).renamed(&prefix, share)
            }
            Condition::Frozen(since) => self.city.snapshot(kind, since),
            Condition::Status(code) => {
                return StatusCode::from_u16(code).unwrap_or(StatusCode::SERVICE_UNAVAILABLE).into_response();
            }
            Condition::Hung => std::future::pending().await,
        };
        snapshot.bytes().into_response()
    }
}

type Agencies = Arc<HashMap<String, Arc<Simulated>>>;

/// Serves some agencies on a port of their own, for as long as the runtime lasts.
pub async fn serve(agencies: &[Arc<Simulated>]) -> std::io::Result<SocketAddr> {
    let answer = async |State(agencies): State<Agencies>,
                        Path((code, file)): Path<(String, String)>,
                        headers: HeaderMap| {
        match agencies.get(&code).zip(FeedKind::ALL.into_iter().find(|kind| kind.key() == file)) {
            Some((agency, kind)) => agency.answer(kind, &headers).await,
            None => StatusCode::NOT_FOUND.into_response(),
        }
    };
    let agencies: Agencies =
        Arc::new(agencies.iter().map(|agency| (agency.city.code.clone(), Arc::clone(agency))).collect());
    let router = axum::Router::new().route("/{code}/{file}", axum::routing::get(answer)).with_state(agencies);
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    tokio::spawn(axum::serve(listener, router).into_future());
    Ok(address)
}
