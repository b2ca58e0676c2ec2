//! Claims jobs while it has free slots, and drains when it is told to stop.

use std::sync::Arc;

use coroner_investigator::run::Engine;
use tokio::{sync::mpsc, task::JoinSet, time::sleep};
use tokio_util::sync::CancellationToken;

use super::{
    Service,
    amqp::{Broker, Hint},
    attempt, system,
    telemetry::trouble,
};
use crate::store::new_id;

pub struct Worker {
    service: Arc<Service>,
    id: String,
    broker: Option<Broker>,
}

impl Worker {
    pub async fn enlist(service: &Arc<Service>) -> anyhow::Result<Self> {
        let worker =
            Self { service: service.clone(), id: new_id(), broker: Broker::of(&service.settings.amqp)? };
        service.store.heartbeat(&worker.id, service.settings.queue.lease.micros()).await?;
        tracing::info!(worker = worker.id, slots = service.settings.queue.slots, "working");
        Ok(worker)
    }

    pub async fn work(self) {
        let Self { service, id, broker } = self;
        let (sender, hints) = mpsc::channel(1);
        if let Some(broker) = broker {
            tokio::spawn(broker.listen(sender));
        }
        let (mut jobs, evicted) = (JoinSet::new(), CancellationToken::new());
        tokio::join!(take_jobs(&service, hints, &mut jobs, &evicted), stay_alive(&service, &id));
        tracing::info!(jobs = jobs.len(), "draining");
        let _ = tokio::time::timeout(service.settings.queue.drain.0, async {
            while jobs.join_next().await.is_some() {}
        })
        .await;
        evicted.cancel();
        while jobs.join_next().await.is_some() {}
    }
}

async fn take_jobs(
    service: &Arc<Service>,
    mut hints: mpsc::Receiver<Hint>,
    jobs: &mut JoinSet<()>,
    evicted: &CancellationToken,
) {
    let (limits, engine) =
        (&service.settings.queue, Arc::new(Engine::new(&service.settings.engine_limits())));
    let (mut hint, mut has_worked) = (None, false);
    while !service.stopping.is_cancelled() {
        while jobs.try_join_next().is_some() {}
        let has_room = jobs.len() < limits.slots.get() as usize;
        if has_room {
            let claimed = service.store.claim(limits.lease.micros()).await;
            // No hint is held during a job, so the broker's time-outs never matter.
            drop(hint.take());
            if let Some(claim) = claimed.inspect_err(|error| trouble("claiming a job", error)).ok().flatten()
            {
                jobs.spawn(attempt::run(service.clone(), engine.clone(), claim, evicted.clone()));
                has_worked = true;
                continue;
            }
        }
        tokio::select! {
            Some(heard) = hints.recv(), if has_room => hint = Some(heard),
            Some(_) = jobs.join_next() => {}
            () = service.bell.notified() => {}
            // For lost hints, retries that have come due, and dead workers' jobs.
            () = sleep(limits.poll.0) => if jobs.is_empty() && std::mem::take(&mut has_worked) {
                system::release_memory();
            },
            () = service.stopping.cancelled() => {}
        }
    }
}

async fn stay_alive(service: &Service, id: &str) {
    let lease = service.settings.queue.lease;
    loop {
        let goes_on = service.pause(lease.0 / 3).await;
        if let Err(error) = service.store.heartbeat(id, if goes_on { lease.micros() } else { 0 }).await {
            trouble("sending a heartbeat", &error);
        }
        if !goes_on {
            return;
        }
    }
}
