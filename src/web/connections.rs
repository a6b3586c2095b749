//! Accepting connections, within bounds: the pages share the process's files with the polls and the mail.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::extract::ConnectInfo;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::Instant;

use crate::model::{limits, lock};

/// When a connection last began a request or took a piece of a response. The least deserving sorts first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Activity {
    has_asked: bool,
    at: Instant,
}

type SharedActivity = Arc<Mutex<Activity>>;

fn touch(activity: &SharedActivity) {
    *lock(activity) = Activity { has_asked: true, at: Instant::now() };
}

/// No more than a quarter of the files that we may open.
fn most_connections() -> usize {
    #[cfg(unix)]
    if let Ok(files) = rlimit::Resource::NOFILE.get_soft() {
        return (files / 4).clamp(4, limits::CONNECTIONS as u64) as usize;
    }
    limits::CONNECTIONS
}

/// At the limit a newcomer displaces the idlest, so that idle clients cannot shut /healthz out.
pub(super) async fn accept(listener: TcpListener, router: Router) {
    let (most, mut tasks) = (most_connections(), JoinSet::new());
    let mut open: Vec<(AbortHandle, SharedActivity)> = Vec::new();
    loop {
        let Ok((stream, client)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        while tasks.try_join_next().is_some() {}
        open.retain(|(task, _)| !task.is_finished());
        if open.len() >= most
            && let Some(idlest) = (0..open.len()).min_by_key(|at| *lock(&open[*at].1))
        {
            open.swap_remove(idlest).0.abort();
            tasks.join_next().await;
        }
        let activity = Arc::new(Mutex::new(Activity { has_asked: false, at: Instant::now() }));
        open.push((tasks.spawn(serve(stream, client, router.clone(), Arc::clone(&activity))), activity));
    }
}

async fn serve(stream: TcpStream, client: SocketAddr, router: Router, activity: SharedActivity) {
    let router = TowerToHyperService::new(router);
    let answer = |mut request: hyper::Request<Incoming>| {
        touch(&activity);
        request.extensions_mut().insert(ConnectInfo(client));
        let (response, activity) = (router.call(request), Arc::clone(&activity));
        async move {
            response.await.map(|response| response.map(|body| body.inspect_frame(move |_| touch(&activity))))
        }
    };
    let connection = hyper::server::conn::http1::Builder::new()
        .max_buf_size(64 << 10)
        .serve_connection(TokioIo::new(stream), service_fn(answer));
    let idleness = async {
        let deadline = || lock(&activity).at + Duration::from_secs(limits::IDLE_SECONDS as u64);
        while deadline() > Instant::now() {
            tokio::time::sleep_until(deadline()).await;
        }
    };
    tokio::select! {
        _ = connection => {}
        () = idleness => {}
    }
}
