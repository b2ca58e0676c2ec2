//! Socket Mode, which needs no public address.

use std::time::Duration;

use anyhow::{Context, bail};
use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::{sync::oneshot, task::JoinSet, time::timeout};
use tokio_tungstenite::tungstenite::Message;

use super::{super::PATIENCE, Inbound};
use crate::service::telemetry::trouble;

/// Slack pings far more often than this, so a silent connection is a dead one.
const SILENCE: Duration = Duration::from_secs(60);

pub(super) async fn listen(inbound: Inbound, token: String) {
    let mut failures = 0;
    loop {
        let ((replace, replaced), began) = (oneshot::channel(), tokio::time::Instant::now());
        let (connection, token) = (inbound.clone(), token.clone());
        tokio::spawn(async move {
            converse(connection, token, replace)
                .await
                .inspect_err(|error| trouble("listening to Slack", error))
        });
        // After a warning, the old connection goes on while its replacement is opened.
        failures = if replaced.await.is_ok() || began.elapsed() > SILENCE { 0 } else { failures + 1 };
        if !inbound.chat.service.pause(Duration::from_millis(100 << failures.min(9))).await {
            return;
        }
    }
}

async fn converse(inbound: Inbound, token: String, replace: oneshot::Sender<()>) -> anyhow::Result<()> {
    let opened = inbound.slack.call_as(&token, "apps.connections.open", json!({})).await?;
    let connecting = tokio_tungstenite::connect_async_with_config(
        opened["url"].as_str().context("Slack gave no address")?,
        None,
        true,
    );
    let (mut socket, _) = timeout(PATIENCE, connecting).await??;
    let (mut replace, mut handling) = (Some(replace), JoinSet::<Value>::new());
    loop {
        let frame = tokio::select! {
            Some(Ok(acknowledgement)) = handling.join_next() => {
                socket.send(Message::text(acknowledgement.to_string())).await?;
                continue;
            }
            () = inbound.chat.service.stopping.cancelled(), if handling.is_empty() => return Ok(socket.close(None).await?),
            frame = timeout(if replace.is_some() { SILENCE } else { PATIENCE }, socket.next()) => frame,
        };
        let envelope: Value = match frame {
            Ok(Some(Ok(Message::Text(text)))) => serde_json::from_str(&text).unwrap_or_default(),
            Ok(Some(Ok(_))) => continue,
            _ if replace.is_none() => return Ok(()),
            _ => bail!("the connection was lost"),
        };
        match (envelope["type"].as_str(), envelope["reason"].as_str()) {
            (Some("hello"), _) => tracing::info!("connected to Slack"),
            (Some("disconnect"), Some(reason @ ("link_disabled" | "too_many_websockets"))) => {
                bail!("Slack ended the connection: {reason}")
            }
            (Some("disconnect"), _) => drop(replace.take().map(|replace| replace.send(()))),
            _ if envelope["envelope_id"].is_string() => {
                let inbound = inbound.clone();
                handling.spawn(async move {
                    let mut acknowledgement = json!({"envelope_id": envelope["envelope_id"]});
                    if let Some(reply) = inbound
                        .handle(&envelope["payload"])
                        .await
                        .filter(|_| envelope["accepts_response_payload"] == true)
                    {
                        acknowledgement["payload"] = reply;
                    }
                    acknowledgement
                });
            }
            _ => {}
        }
    }
}
