//! Webhooks and the heartbeat. Their URLs are secrets, so no error names them.

use std::time::Duration;

use itertools::Itertools;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, RETRY_AFTER};
use reqwest::{Client, RequestBuilder, Response};
use serde_json::Value;
use url::Url;

use super::{Obstacle, Undelivered};
use crate::config::Config;
use crate::model::text::lossy;
use crate::notify::ReportKind;
use crate::render::Outgoing;

async fn send(config: &Config, request: impl FnOnce(Client) -> RequestBuilder) -> anyhow::Result<Response> {
    let client = Client::builder()
        .user_agent(&config.user_agent)
        .redirect(reqwest::redirect::Policy::none())
        .timeout(Duration::from_secs(15))
        .build()?;
    Ok(request(client).send().await.map_err(reqwest::Error::without_url)?)
}

pub(super) async fn post(config: &Config, outgoing: &Outgoing) -> Result<String, Undelivered> {
    // One webhook being down says nothing of the others.
    let later = Obstacle::Later(Duration::ZERO);
    let webhook = config.ops.webhook(&outgoing.recipient.address);
    let webhook = webhook.ok_or_else(|| later.because("the webhook is no longer configured"))?;
    let mut body: Value = serde_json::from_str(&outgoing.text).map_err(|error| later.because(error))?;
    if let Some(fields) = body.as_object_mut() {
        fields.extend(
            webhook
                .secret_fields
                .iter()
                .map(|(name, value)| ((*name).to_owned(), value.expose().as_str().into())),
        );
    }
    let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
    for (name, value) in &webhook.headers {
        let name = HeaderName::try_from(name).map_err(|error| later.because(error))?;
        headers.insert(name, value.expose().parse().map_err(|error| later.because(error))?);
    }
    let request =
        |client: Client| client.post(webhook.url.expose().clone()).headers(headers).body(body.to_string());
    let mut response = send(config, request).await.map_err(|error| later.because(format!("{error:#}")))?;
    let status = response.status();
    if status.is_success() {
        return Ok(format!("HTTP {status}"));
    }
    // Slack says how long to wait in a header, and Telegram in the body.
    let in_header =
        response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.trim().parse().ok());
    let mut body = Vec::new();
    while body.len() < 4096
        && let Ok(Some(chunk)) = response.chunk().await
    {
        body.extend_from_slice(&chunk);
    }
    let answer = serde_json::from_slice::<Value>(&body).unwrap_or_default();
    let seconds = in_header.or(answer["parameters"]["retry_after"].as_u64()).unwrap_or(0);
    // 407 is our proxy's.
    let obstacle = match status.as_u16() {
        407 | 408 | 425 | 429 | 500.. => Obstacle::Later(Duration::from_secs(seconds.min(3600))),
        // A page that is never resolved stays open for good.
        _ if webhook.format.is_pager() && outgoing.kind == ReportKind::Closed => later,
        _ => Obstacle::Message,
    };
    let explanation = lossy(&body).split_whitespace().join(" ");
    Err(obstacle.because(format!("HTTP {status} {explanation}").trim_end()))
}

pub async fn ping(config: &Config, url: &Url) -> anyhow::Result<()> {
    let status = send(config, |client| client.get(url.clone())).await?.status();
    anyhow::ensure!(status.is_success(), "HTTP {status}");
    Ok(())
}

/// Whether the URL gives an answer of its own. A proxy that cannot reach it gives 407 or one from 500 up.
pub async fn answers(config: &Config, url: &Url) -> bool {
    let response = send(config, |client| client.get(url.clone())).await;
    response.is_ok_and(|it| {
        !it.status().is_server_error() && it.status() != reqwest::StatusCode::PROXY_AUTHENTICATION_REQUIRED
    })
}
