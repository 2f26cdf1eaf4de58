//! What must be right before anything is served: the files, Kubernetes, the database and AWS.

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::{Context, anyhow, ensure};
use backon::{ConstantBuilder, Retryable};

use super::Flags;
use crate::{
    ebs::Ebs,
    engine::{SystemClock, intake::Intake},
    kubernetes::Kubernetes,
    resize::{check::Policy, ebs::Prices, owners::Owners, plan::Mode, sources::Sources},
    store::{self, Store},
};

const API_CONNECTIONS: u32 = 10;

pub async fn prepare(flags: &Flags) -> anyhow::Result<Intake> {
    let owners = load("--owners", flags.owners.as_deref(), Owners::load)?;
    let sources = load("--sources", flags.sources.as_deref(), Sources::load)?;
    let prices = load("--ebs-prices", flags.ebs_prices.as_deref(), |text| {
        text.map_or_else(Prices::builtin, Prices::parse)
    })?;
    let store = Store::new(&flags.database.url()?, 1)?.with_own_pool(API_CONNECTIONS);
    let mode = flags.resize_mode.mode();
    let ebs = match mode {
        Some(Mode::Ebs | Mode::Auto) => Some(Ebs::connect(flags.ebs_api_share).await?),
        Some(Mode::Pvc) | None => None,
    };
    let mut namespaces: Vec<_> = flags.namespaces.iter().filter(|name| !name.is_empty()).cloned().collect();
    namespaces.sort();
    namespaces.dedup();
    let kubernetes =
        Kubernetes::connect(owners, sources, namespaces, flags.kubernetes_concurrency.into()).await?;

    // Either may be starting alongside. A no, such as a wrong password, ends the wait at once.
    let patience = ConstantBuilder::new().with_delay(Duration::from_secs(1)).with_max_times(60);
    let identity = (|| kubernetes.identity())
        .retry(patience)
        .when(|error| !error.is_definite() && !error.has_code(401))
        .notify(|error, _| tracing::warn!(%error, "waiting for Kubernetes"))
        .await
        .context("cannot read the namespace kube-system")?;
    let served = (|| store.open(&identity))
        .retry(patience)
        .when(store::Error::is_passing)
        .notify(|error, _| tracing::warn!(%error, "waiting for Postgres"))
        .await
        .map_err(|error| anyhow!("{error}"))?;
    ensure!(
        served == identity,
        "this database belongs to another Kubernetes: its kube-system has the UID {served}, and this one's has {identity}. \
         Check KUBECONFIG, or give this Kubernetes a database of its own"
    );

    let policy = Policy {
        max_size: flags.max_size,
        growth_factor: flags.growth_factor,
        growth_allowance: flags.growth_allowance,
        replace_statefulsets: flags.replace_statefulsets,
        prices,
    };
    Ok(Intake {
        store,
        kubernetes: Arc::new(kubernetes),
        ebs,
        clock: SystemClock,
        policy: Arc::new(policy),
        mode,
    })
}

fn load<T>(
    flag: &str,
    path: Option<&Path>,
    parse: impl Fn(Option<&str>) -> Result<T, String>,
) -> anyhow::Result<T> {
    let Some(path) = path else { return parse(None).map_err(|cause| anyhow!(cause)) };
    let text = std::fs::read_to_string(path)
        .with_context(|| format!("{flag}: cannot read {} as UTF-8 text", path.display()))?;
    parse(Some(&text)).map_err(|cause| anyhow!("{flag}: {}: {cause}", path.display()))
}
