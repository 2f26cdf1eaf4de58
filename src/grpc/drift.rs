//! ListDrift, from the caches.

use super::{Service, access::Scope, page::Query, walk::Among};
use crate::{
    proto,
    resize::{
        cluster::{Cluster, ClusterRef},
        drift::{self, Drift},
        reason::Refusal,
    },
};

impl Service {
    pub(super) async fn drift(
        &self,
        mut request: proto::ListDriftRequest,
        scope: &Scope,
    ) -> Result<proto::ListDriftResponse, Refusal> {
        let (size, token) = (std::mem::take(&mut request.page_size), std::mem::take(&mut request.page_token));
        let among = Among::parse(&request.namespace, &request.label_selector, scope)?;

        let of = if request.without_webhook { drift::without_webhook } else { drift::of };
        let drifts =
            |cluster: &Cluster| Vec::from_iter(cluster.volumes.iter().flat_map(|it| of(cluster, it)));
        let keep = |cluster: &Cluster| !drifts(cluster).is_empty();
        let (found, next_page_token) =
            self.page_of_clusters(&among, &Query::of(&request), (size, &token), keep).await?;
        let drifts = found
            .iter()
            .flat_map(|cluster| drifts(cluster).into_iter().map(|drift| show(&cluster.id, drift)));
        Ok(proto::ListDriftResponse { drifts: drifts.collect(), next_page_token })
    }
}

fn show(id: &ClusterRef, drift: Drift) -> proto::Drift {
    let outermost = drift.sources.first();
    let helm = drift.sources.iter().find(|source| source.definition.name == "Helm");
    proto::Drift {
        namespace: id.namespace.clone(),
        cluster: id.name.clone(),
        kind: id.kind.clone(),
        group: id.group.clone(),
        volume: drift.volume,
        tool: outermost.map(|source| source.definition.name.clone()).unwrap_or_default(),
        source: drift.sources.iter().find_map(|source| source.name()).unwrap_or_default().into(),
        helm_release: helm.and_then(|source| source.name()).unwrap_or_default().into(),
        place: outermost.map(|source| source.definition.place.clone()).unwrap_or_default(),
        object_kind: drift.kind,
        object_group: drift.group,
        object_name: drift.name,
        field: drift.field.path,
        field_pointer: drift.field.pointer,
        source_size: drift.held.to_string(),
        source_bytes: drift.held.bytes(),
        target_size: drift.size.to_string(),
        target_bytes: drift.size.bytes(),
        uncertain: !drift.is_certain,
        caution: drift.caution.unwrap_or_default(),
    }
}
