//! RabbitMQ hands each due job to one worker, as a hint. The database decides order, so hints may be lost or repeated.

use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use futures_util::StreamExt;
use lapin::{
    BasicProperties, Channel, Confirmation, Connection, ConnectionProperties,
    options::{BasicPublishOptions, QueueDeclareOptions},
    types::{AMQPValue, FieldTable},
    uri::AMQPUri,
};
use tokio::{
    sync::{mpsc, oneshot},
    time::timeout,
};

use super::telemetry::trouble;
use crate::settings::AmqpSettings;

/// A broker that is short of memory or disk blocks without an error.
const PATIENCE: Duration = Duration::from_secs(10);
const RECONNECT_AFTER: Duration = Duration::from_secs(1);
const MOST_HINTS: usize = 1000;
const PERSISTENT: u8 = 2;

pub struct Broker {
    uri: AMQPUri,
    queue: String,
}

/// Dropping it acknowledges the hint, and lets the next one come.
pub type Hint = oneshot::Sender<()>;

impl Broker {
    pub fn of(settings: &AmqpSettings) -> anyhow::Result<Option<Self>> {
        let Some(url) = &settings.url else { return Ok(None) };
        // The parser's own error would quote the password.
        let mut uri: AMQPUri = url
            .read()?
            .parse()
            .map_err(|_| anyhow!("amqp.url is not valid; write it like amqp://HOST:5672/VHOST"))?;
        // Most clients take a bare slash for the default virtual host.
        if uri.vhost.is_empty() {
            uri.vhost = "/".into();
        }
        uri.query.heartbeat.get_or_insert(10);
        ensure!((1..=255).contains(&settings.queue.len()), "amqp.queue must be 1 to 255 bytes");
        Ok(Some(Self { uri, queue: settings.queue.clone() }))
    }

    pub async fn connect(&self) -> anyhow::Result<(Connection, Channel)> {
        let connected = async {
            let connection =
                Connection::connect_uri(self.uri.clone(), ConnectionProperties::default()).await?;
            let channel = connection.create_channel().await?;
            let mut arguments = FieldTable::default();
            arguments.insert("x-queue-type".into(), AMQPValue::LongString("quorum".into()));
            // Its default differs between releases.
            arguments.insert("x-delivery-limit".into(), AMQPValue::LongInt(20));
            arguments.insert("x-max-length".into(), AMQPValue::LongInt(MOST_HINTS as i32));
            let durable = QueueDeclareOptions { durable: true, ..QueueDeclareOptions::default() };
            channel.queue_declare(self.queue.as_str().into(), durable, arguments).await?;
            Ok((connection, channel))
        };
        timeout(PATIENCE, connected).await.context("RabbitMQ does not answer")?
    }

    /// Passes on hints for good, on a connection of its own that a blocked publisher cannot stall.
    pub async fn listen(self, hints: mpsc::Sender<Hint>) {
        while let Err(error) = self.consume(&hints).await {
            trouble("listening to RabbitMQ", &error);
            tokio::time::sleep(RECONNECT_AFTER).await;
        }
    }

    async fn consume(&self, hints: &mpsc::Sender<Hint>) -> anyhow::Result<()> {
        let (connection, channel) = self.connect().await?;
        channel.basic_qos(1, Default::default()).await?;
        let mut deliveries = channel
            .basic_consume(self.queue.as_str().into(), "".into(), Default::default(), FieldTable::default())
            .await?;
        tracing::info!("listening to RabbitMQ");
        loop {
            let delivery = tokio::select! {
                delivery = deliveries.next() => delivery.context("RabbitMQ ended the subscription")??,
                () = hints.closed() => break,
            };
            let (hint, used) = oneshot::channel();
            if hints.send(hint).await.is_err() {
                break;
            }
            let _ = used.await;
            delivery.ack(Default::default()).await?;
        }
        Ok(connection.close(200, "stopping".into()).await?)
    }

    async fn publish(&self, runs: &mut mpsc::Receiver<String>) -> anyhow::Result<()> {
        let (_connection, channel) = self.connect().await?;
        channel.confirm_select(Default::default()).await?;
        loop {
            let run = match timeout(RECONNECT_AFTER, runs.recv()).await {
                Ok(Some(run)) => run,
                Ok(None) => return Ok(()),
                Err(_) if channel.status().connected() => continue,
                Err(_) => bail!("the connection was lost"),
            };
            let mandatory = BasicPublishOptions { mandatory: true, ..BasicPublishOptions::default() };
            let properties = BasicProperties::default().with_delivery_mode(PERSISTENT);
            let confirmed = async {
                channel
                    .basic_publish(
                        "".into(),
                        self.queue.as_str().into(),
                        mandatory,
                        run.as_bytes(),
                        properties,
                    )
                    .await?
                    .await
            };
            // A message that reached no queue is confirmed too, but comes back with its confirmation.
            ensure!(
                matches!(timeout(PATIENCE, confirmed).await??, Confirmation::Ack(None)),
                "RabbitMQ did not take a hint"
            );
            metrics::counter!("coroner_hints_published_total").increment(1);
        }
    }
}

pub struct Publisher(mpsc::Sender<String>);

impl Publisher {
    pub fn start(broker: Broker) -> Self {
        let (sender, mut runs) = mpsc::channel(MOST_HINTS);
        tokio::spawn(async move {
            while let Err(error) = broker.publish(&mut runs).await {
                trouble("publishing to RabbitMQ", &error);
                tokio::time::sleep(RECONNECT_AFTER).await;
            }
        });
        Self(sender)
    }

    pub fn hint(&self, run: &str) {
        if self.0.try_send(run.into()).is_err() {
            metrics::counter!("coroner_hints_dropped_total").increment(1);
        }
    }
}
