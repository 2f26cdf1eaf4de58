//! Reads what a Helm release holds, where the service cannot tell.
//!
//! A client-side upgrade to the size that an object already has leaves no trace on it. Only the release's
//! Secret shows it, and the service may read no Secret, so this is done with the user's own rights.

use std::{collections::BTreeSet, io::Read};

use anyhow::{Context, Result, anyhow};
use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::read::GzDecoder;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, ResourceExt, api::ListParams, core::Selector};
use serde::Deserialize;
use serde_json::Value;
use tokio::time::timeout;

use super::{args::Target, connect};
use crate::{object_name::is_name, proto::Drift, size::Size};

/// A Secret holds 1 MiB, which real releases unpack to a tenth of this at most.
const LARGEST_RELEASE: u64 = 128 << 20;

#[derive(Deserialize)]
struct Release {
    manifest: String,
}

/// Makes the uncertain entries of Helm releases certain, which can show them to be up to date.
/// Returns why that could not be done for some.
pub async fn settle(target: &Target, drifts: &mut [Drift]) -> Vec<String> {
    let unsettled = drifts.iter().filter(|drift| drift.uncertain && !drift.helm_release.is_empty());
    let releases: BTreeSet<_> = unsettled.map(|drift| drift.helm_release.clone()).collect();
    if releases.is_empty() {
        return Vec::new();
    }
    let client = match connect::kubernetes(target).await {
        Ok(client) => client,
        Err(failure) => return vec![format!("Cannot read Helm's releases: {}", failure.message)],
    };
    let mut doubts = Vec::new();
    for release in releases {
        let read = timeout(target.request_timeout, objects(&client, &release)).await;
        let objects = match read.context("Kubernetes did not answer").flatten() {
            Ok(objects) => objects,
            Err(error) => {
                doubts.push(format!("Cannot read the Helm release {release}: {error}"));
                continue;
            }
        };
        for drift in drifts.iter_mut().filter(|drift| drift.uncertain && drift.helm_release == release) {
            if let Some(size) = size_in(&objects, drift) {
                (drift.source_size, drift.source_bytes, drift.uncertain) =
                    (size.to_string(), size.bytes(), false);
            }
        }
    }
    doubts
}

/// Those of the revision that is deployed. `release` is `namespace/name`.
async fn objects(client: &kube::Client, release: &str) -> Result<Vec<Value>> {
    // They come from annotations, and go into a URL and a selector.
    let names = release.split_once('/').filter(|(namespace, name)| is_name(namespace) && is_name(name));
    let (namespace, name) = names.context("that is not a release's name")?;
    let selector = Selector::from_iter(
        [("owner", "helm"), ("name", name), ("status", "deployed")]
            .map(|(key, value)| (key.to_owned(), value.to_owned())),
    );
    let secrets = Api::<Secret>::namespaced(client.clone(), namespace);
    let listed =
        secrets.list(&ListParams::default().labels_from(&selector)).await.map_err(|error| match error {
            kube::Error::Api(status) => anyhow!("{}", status.message),
            other => other.into(),
        })?;
    let revision = |secret: &&Secret| secret.labels().get("version").and_then(|it| it.parse::<u64>().ok());
    let stored =
        listed.items.iter().max_by_key(revision).and_then(|secret| secret.data.as_ref()?.get("release"));
    let packed = BASE64_STANDARD.decode(&stored.context("no Secret holds a deployed revision of it")?.0)?;
    let mut json = Vec::new();
    GzDecoder::new(packed.as_slice()).take(LARGEST_RELEASE).read_to_end(&mut json)?;
    // The parsers' messages could quote a password.
    let Release { manifest } = serde_json::from_slice(&json).ok().context("its Secret holds no manifest")?;
    // One by one, so that a document which only Helm's parser takes spoils no other.
    Ok(manifest.split("\n---").filter_map(|document| serde_saphyr::from_str(document).ok()).collect())
}

fn size_in(objects: &[Value], drift: &Drift) -> Option<Size> {
    let is_it = |object: &&Value| {
        let meta = &object["metadata"];
        object["kind"] == drift.object_kind
            && meta["name"] == drift.object_name
            && meta["namespace"].as_str().is_none_or(|namespace| namespace == drift.namespace)
    };
    match objects.iter().find(is_it)?.pointer(&drift.field_pointer)? {
        Value::String(text) => Size::from_quantity(text),
        number => Size::from_quantity(&number.to_string()),
    }
}
