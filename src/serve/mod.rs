//! `headroom serve`: starts the parts, connects them, and stops them on a signal.

mod drift_gauge;
mod flags;
mod front;
mod rescue;
mod startup;

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    sync::Semaphore,
    time::sleep,
};
use tokio_util::sync::CancellationToken;
use tonic_health::{ServingStatus, server::HealthReporter};

pub use self::flags::Flags;
use self::front::Front;
use crate::{
    batch,
    engine::{
        SystemClock,
        intake::Intake,
        worker::{self, Pool},
    },
    growth::Controller,
    grpc::Service,
    notify::Notifier,
    proto::storage_service_server::SERVICE_NAME,
    store::{Reach, Store},
    telemetry,
    usage::Usage,
    webhook,
};

/// How long calls in flight get after a signal.
const DRAIN: Duration = Duration::from_secs(5);
const READINESS_INTERVAL: Duration = Duration::from_secs(2);

pub async fn run(flags: Flags) -> anyhow::Result<()> {
    let telemetry = telemetry::init(&flags.log)?;
    let stop = CancellationToken::new();
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let on_signal = stop.clone();
    tokio::spawn(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        tracing::info!("stopping");
        on_signal.cancel();
    });

    let result = match stop.run_until_cancelled(prepare(&flags)).await {
        Some(Ok((front, intake))) => serve(&flags, front, Arc::new(intake), &stop).await,
        Some(Err(error)) => Err(error),
        None => Ok(()),
    };
    telemetry.flush().await;
    result
}

async fn prepare(flags: &Flags) -> anyhow::Result<(Front, Intake)> {
    let metrics = front::open_metrics(flags.metrics_listen).await?;
    let front = Front::prepare(flags).await?;
    let intake = startup::prepare(flags).await?;
    metrics.get_or_init(|| (intake.store.with_own_pool(1), intake.kubernetes.clone()));
    Ok((front, intake))
}

async fn serve(
    flags: &Flags,
    front: Front,
    intake: Arc<Intake>,
    stop: &CancellationToken,
) -> anyhow::Result<()> {
    let usage = Arc::new(Usage::new(&flags.usage)?);
    let notifier = Notifier::new(&flags.notify, &intake.store, intake.kubernetes.clone());
    let Some(notifier) = stop.run_until_cancelled(notifier).await.transpose()?.map(Arc::new) else {
        return Ok(());
    };
    tokio::spawn(notifier.clone().run());
    let started = webhook::start(&flags.webhook, &intake, &front.gate, flags.plan_retention, stop);
    let webhook = stop.run_until_cancelled(started).await.transpose()?.flatten();
    let listener = TcpListener::bind(flags.listen)
        .await
        .with_context(|| format!("cannot listen on {}", flags.listen))?;
    tracing::info!(address = %listener.local_addr()?, "listening");
    let (health, health_service) = tonic_health::server::health_reporter();
    report(&health, false).await;

    // Callers have connections of their own, so that a flood of calls leaves the workers theirs.
    // LISTEN opens the last of the workers' connections by itself.
    let background = intake.store.with_own_pool(worker::connections(flags.workers) - 1);
    let kubernetes = intake.kubernetes.clone();
    tokio::spawn(async move { kubernetes.watch().await });
    tokio::spawn(housekeep(background.clone(), intake.clone(), health, flags.plan_retention));
    if flags.replace_statefulsets && flags.workers > 0 {
        tokio::spawn(rescue::run(background.clone(), intake.kubernetes.clone(), flags.lease * 2));
    }
    let growth = Arc::new(Controller::new(intake.clone(), usage.clone(), notifier, flags.growth_interval));
    tokio::spawn(stop.clone().run_until_cancelled_owned(growth.clone().run()));
    let namespaces = intake.kubernetes.namespaces.clone();
    let reach = Reach { modes: intake.modes(), namespaces, burst_window: flags.burst_window };
    if flags.workers > 0 {
        let batches = batch::Runner {
            intake: intake.clone(),
            store: background.clone(),
            reach: reach.clone(),
            lease: flags.lease,
        };
        tokio::spawn(stop.clone().run_until_cancelled_owned(Arc::new(batches).run()));
    }
    let pool = Pool {
        store: background,
        kubernetes: intake.kubernetes.clone(),
        ebs: intake.ebs.clone(),
        clock: SystemClock,
        reach,
        idle_workers: Semaphore::new(flags.workers.into()),
        lease: flags.lease,
        ebs_settle: flags.ebs_settle.try_into()?,
        stop: stop.clone(),
    };
    let workers = tokio::spawn(Arc::new(pool).run());

    let served = tokio::select! {
        served = front.serve(listener, Service { intake, usage, growth, stop: stop.clone() }, health_service) => served,
        () = async { stop.cancelled().await; sleep(DRAIN).await } => Ok(()),
    };
    stop.cancel();
    workers.await?;
    if let Some(webhook) = webhook {
        webhook.await?;
    }
    served
}

/// Relays signals, follows readiness and deletes old plans.
async fn housekeep(store: Store, intake: Arc<Intake>, health: HealthReporter, retention: Duration) {
    let readiness = async {
        intake.kubernetes.cache.filled().await;
        let mut was_ready = None;
        loop {
            let checked = check(&store, &intake).await;
            report(&health, checked.is_ok()).await;
            if was_ready.replace(checked.is_ok()) != Some(checked.is_ok()) {
                match checked {
                    Ok(()) => tracing::info!("ready"),
                    Err(error) => tracing::warn!(%error, "not ready"),
                }
            }
            sleep(READINESS_INTERVAL).await;
        }
    };
    let prune = async {
        loop {
            if let Err(error) = store.prune(retention).await.and(store.prune_batches(retention).await) {
                tracing::warn!(%error, "cannot delete old plans");
            }
            sleep((retention / 4).min(Duration::from_secs(3600))).await;
        }
    };
    tokio::join!(store.relay(), readiness, prune);
}

/// Whether both the callers and the workers can write to Postgres, and the caches are current.
async fn check(workers: &Store, intake: &Intake) -> anyhow::Result<()> {
    tokio::try_join!(workers.ping(), intake.store.ping())?;
    if let Some(resource) = intake.kubernetes.failing_watch() {
        anyhow::bail!("the watch of {resource} keeps failing, so what Headroom knows of them is stale");
    }
    Ok(())
}

async fn report(health: &HealthReporter, ready: bool) {
    telemetry::set_ready(ready);
    for service in ["", SERVICE_NAME] {
        health
            .set_service_status(
                service,
                if ready { ServingStatus::Serving } else { ServingStatus::NotServing },
            )
            .await;
    }
}
