//! `coroner serve` and `coroner worker`.

mod amqp;
mod announcer;
mod attempt;
mod chat;
mod http;
mod keys;
mod routing;
mod signature;
mod system;
mod telemetry;
mod worker;

use std::{fs::File, net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context, ensure};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    sync::Notify,
    task::JoinSet,
};
use tokio_util::sync::CancellationToken;

use crate::{settings::Settings, store::Store};

const RETENTION_EVERY: Duration = Duration::from_secs(3600);

/// What every part of a process shares.
pub struct Service {
    settings: Settings,
    store: Store,
    /// Wakes this process's worker.
    bell: Notify,
    /// Wakes this process's chat couriers.
    couriers: Notify,
    broker: Option<amqp::Publisher>,
    /// The process has been told to stop.
    stopping: CancellationToken,
    telemetry: telemetry::Telemetry,
}

impl Service {
    async fn start(settings: Settings) -> anyhow::Result<Arc<Self>> {
        ensure!(
            settings.amqp.url.is_none() || settings.database.url.is_some(),
            "amqp.url needs database.url: processes share their order through PostgreSQL"
        );
        system::cap_kept_memory();
        let telemetry = telemetry::Telemetry::start()?;
        let store = Store::open(&settings).await?;
        let stopping = CancellationToken::new();
        for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
            let (mut signal, stopping) = (signal(kind)?, stopping.clone());
            tokio::spawn(async move { signal.recv().await.map(|()| stopping.cancel()) });
        }
        let broker = amqp::Broker::of(&settings.amqp)?.map(amqp::Publisher::start);
        Ok(Arc::new(Self {
            settings,
            store,
            bell: Notify::new(),
            couriers: Notify::new(),
            broker,
            stopping,
            telemetry,
        }))
    }

    /// Tells the workers that a job may be due. They look every few moments anyway, so this may fail.
    fn wake(&self, run: &str) {
        self.bell.notify_one();
        self.couriers.notify_waiters();
        self.broker.iter().for_each(|broker| broker.hint(run));
    }

    /// Waits, and says whether to go on.
    async fn pause(&self, length: Duration) -> bool {
        self.stopping.run_until_cancelled(tokio::time::sleep(length)).await.is_some()
    }
}

pub async fn serve(settings: Settings, listen: Option<SocketAddr>) -> anyhow::Result<()> {
    let is_embedded = settings.database.url.is_none();
    let _lock = is_embedded.then(|| lock_data_folder(&settings)).transpose()?;
    let service = Service::start(settings).await?;
    let (router, destinations) = (http::api(&service)?, announcer::destinations(&service.settings)?);
    let listener = bind(listen.unwrap_or(service.settings.server.listen)).await?;
    let mut parts = JoinSet::new();
    if is_embedded {
        service.store.take_back_leases().await?;
        parts.spawn(worker::Worker::enlist(&service).await?.work());
    }
    tokio::spawn(announcer::announce(service.clone(), destinations));
    tokio::spawn(keep_retention(service.clone()));
    parts.spawn(http::answer(service.clone(), listener, router.merge(chat::start(&service)?)));
    finish(&service, parts).await
}

pub async fn work(settings: Settings, listen: Option<SocketAddr>) -> anyhow::Result<()> {
    ensure!(
        settings.database.url.is_some(),
        "a worker needs database.url (CORONER_DATABASE_URL); without PostgreSQL, `coroner serve` has its own workers"
    );
    let service = Service::start(settings).await?;
    let mut parts = JoinSet::new();
    if let Some(address) = listen {
        parts.spawn(http::answer(service.clone(), bind(address).await?, http::probes(&service)));
    }
    parts.spawn(worker::Worker::enlist(&service).await?.work());
    finish(&service, parts).await
}

/// Tries the broker and the chat platforms, for `coroner doctor`.
pub async fn greet(settings: &Settings) -> Vec<(&'static str, anyhow::Result<String>)> {
    let mut tried = Vec::new();
    if let Some(broker) = amqp::Broker::of(&settings.amqp).transpose() {
        tried.push((
            "broker",
            async { broker?.connect().await.map(|_| "RabbitMQ has the queue".into()) }.await,
        ));
    }
    if let Some(slack) = &settings.slack {
        tried.push(("slack", async { chat::slack::Slack::new(slack)?.greet(slack).await }.await));
    }
    if let Some(discord) = &settings.discord {
        let invite =
            async { chat::discord::Discord::new(discord)?.greet().await.context("check discord.bot_token") };
        tried.push((
            "discord",
            invite.await.map(|invite| format!("signed in; add it to a server with {invite}")),
        ));
    }
    tried
}

async fn finish(service: &Service, parts: JoinSet<()>) -> anyhow::Result<()> {
    parts.join_all().await;
    tokio::task::block_in_place(|| service.telemetry.flush());
    tracing::info!("stopped");
    Ok(())
}

async fn bind(address: SocketAddr) -> anyhow::Result<TcpListener> {
    TcpListener::bind(address)
        .await
        .with_context(|| format!("{address} cannot be listened on; choose another with --listen"))
}

fn lock_data_folder(settings: &Settings) -> anyhow::Result<File> {
    let folder = settings.data_dir()?;
    let file = crate::store::create_private(&folder).and_then(|()| File::create(folder.join("serve.lock")));
    let file =
        file.with_context(|| format!("{} cannot be written to; set CORONER_DATA_DIR", folder.display()))?;
    file.try_lock().ok().with_context(|| {
        format!("another `coroner serve` is using {}; stop it, or set CORONER_DATA_DIR", folder.display())
    })?;
    Ok(file)
}

async fn keep_retention(service: Arc<Service>) {
    let Some(age) = service.settings.server.retention else { return };
    loop {
        let more = service.store.forget_some(age.micros()).await;
        let more = more.inspect_err(|error| telemetry::trouble("deleting old runs", error)).unwrap_or(false);
        if !more && !service.pause(RETENTION_EVERY.min(age.0)).await {
            return;
        }
    }
}
