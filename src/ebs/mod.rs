//! Calls to EC2. This is the only room that imports the AWS SDK, and it decides nothing.

mod budget;
mod describe;
mod fault;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{AppName, BehaviorVersion};
use aws_sdk_ec2::Client;
use aws_sdk_ec2::config::SharedHttpClient;
use aws_sdk_ec2::types::VolumeType;
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::Provider;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_http_client::{Builder, Connector};

use self::budget::ModifyBudget;
use self::describe::Describer;
use self::fault::Transmission;
use crate::resize::ebs::{Change, Disk, DiskId, Fault};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// For calls that change nothing.
const READ_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Ebs {
    client: Client,
    region: Arc<str>,
    describer: Describer,
    budget: Arc<ModifyBudget>,
}

impl Ebs {
    /// `share` is the part of the account's EC2 request rate that this process may use.
    pub async fn connect(share: f64) -> anyhow::Result<Self> {
        ensure!((0.01..=1.0).contains(&share), "--ebs-api-share must be between 0.01 and 1, not {share}");
        let shared = aws_config::defaults(BehaviorVersion::latest())
            .http_client(http_client())
            .app_name(AppName::new("headroom")?)
            .timeout_config(TimeoutConfig::builder().connect_timeout(CONNECT_TIMEOUT).build())
            .load()
            .await;
        let region = shared.region().map(AsRef::<str>::as_ref).filter(|region| !region.is_empty()).context(
            "the modes ebs and auto need an AWS region and none was found: \
             set AWS_REGION, or use --resize-mode pvc",
        )?;
        // ModifyVolume has no client token, so the SDK's retry of a lost reply could modify a disk twice.
        // Its retries of other calls would go past the budget.
        let config = aws_sdk_ec2::config::Builder::from(&shared).retry_config(RetryConfig::disabled());
        let client = Client::from_conf(config.build());
        Ok(Self {
            describer: Describer::start(client.clone(), share),
            budget: Arc::new(ModifyBudget::new(share)),
            region: region.into(),
            client,
        })
    }

    pub fn region(&self) -> &str {
        &self.region
    }

    /// The disks as EC2 describes them at some time after this call began. Unknown ids are absent.
    pub async fn describe(&self, ids: &[DiskId]) -> Result<BTreeMap<DiskId, Disk>, Fault> {
        // To EC2, no ids means every disk in the region.
        if ids.is_empty() {
            return Ok(BTreeMap::new());
        }
        self.describer.describe(ids).await
    }

    /// Asks whether IAM allows the change.
    ///
    /// A dry run costs the same token as a modification. When tokens are short and IAM has just
    /// allowed another call, that answer stands in; a disk that differs then fails its plan instead.
    pub async fn dry_run(&self, id: &DiskId, change: &Change) -> Result<(), Fault> {
        if !self.budget.admit_dry_run().await? {
            return Ok(());
        }
        match self.send(id, change, true, READ_TIMEOUT).await {
            // The plan waits these out, so they are no reason to refuse it.
            Err(Fault::RateLimit { .. } | Fault::Busy(_) | Fault::Quota(_)) => Ok(()),
            other => other.map_err(fault::harmless),
        }
    }

    /// Takes a token for [`Ebs::modify`], or says when to ask again.
    pub fn reserve(&self) -> Result<(), Duration> {
        self.budget.reserve()
    }

    /// Sends ModifyVolume once. After [`Fault::Unknown`] it may have been carried out.
    pub async fn modify(&self, id: &DiskId, change: &Change, deadline: Duration) -> Result<(), Fault> {
        self.send(id, change, false, deadline).await
    }

    #[tracing::instrument(name = "ec2.ModifyVolume", skip_all, fields(disk = %id, dry_run = dry_run))]
    async fn send(
        &self,
        id: &DiskId,
        change: &Change,
        dry_run: bool,
        deadline: Duration,
    ) -> Result<(), Fault> {
        let settings = &change.settings;
        let transmission = Transmission::default();
        let call = self
            .client
            .modify_volume()
            .volume_id(id.as_str())
            .set_size(change.gib.map(number).transpose()?)
            .set_volume_type(settings.volume_type.as_deref().map(VolumeType::from))
            .set_iops(settings.iops.map(number).transpose()?)
            .set_throughput(settings.throughput.map(number).transpose()?)
            .set_dry_run(dry_run.then_some(true))
            .customize()
            .interceptor(transmission.clone());
        let outcome = match tokio::time::timeout(deadline, Box::pin(call.send())).await {
            Ok(Ok(_)) => Ok(()),
            Ok(Err(error)) if dry_run && fault::passed_dry_run(&error) => Ok(()),
            Ok(Err(error)) => Err(fault::of("ModifyVolume", &error)),
            Err(_) => Err(fault::timeout("ModifyVolume", deadline)),
        };
        self.budget.record(&outcome);
        outcome.map_err(|fault| if transmission.began() { fault } else { fault::harmless(fault) })
    }
}

fn number(value: impl Into<u64>) -> Result<i32, Fault> {
    let value = value.into();
    i32::try_from(value).map_err(|_| Fault::Invalid(format!("{value} is too large for EC2")))
}

/// The SDK's default client, proxy variables included, with ring for its cryptography.
fn http_client() -> SharedHttpClient {
    Builder::new().build_with_connector_fn(|settings, components| {
        let mut connector = Connector::builder().proxy_config(ProxyConfig::from_env());
        connector.set_connector_settings(settings.cloned());
        connector.set_sleep_impl(components.and_then(|components| components.sleep_impl()));
        connector.tls_provider(Provider::Rustls(CryptoMode::Ring)).build()
    })
}
