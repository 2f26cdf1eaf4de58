//! ListDrift, from the caches.

use super::{
    Service,
    access::Scope,
    page::{self, Query},
    parse,
};
use crate::{
    proto,
    resize::{
        cluster::{Cluster, ClusterRef},
        drift::{self, Drift},
        reason::Refusal,
        selector::Selector,
    },
};

impl Service {
    pub(super) async fn drift(
        &self,
        mut request: proto::ListDriftRequest,
        scope: &Scope,
    ) -> Result<proto::ListDriftResponse, Refusal> {
        let size = page::size(std::mem::take(&mut request.page_size))?;
        let token = std::mem::take(&mut request.page_token);
        let query = Query::of(&request);
        let after = query.position(&token)?.map(page::cluster);
        let namespace = parse::namespace(&request.namespace)?;
        let selector: Selector = parse::line("label_selector", &request.label_selector, 1024)?.parse()?;
        self.intake.require_cache()?;

        let of = if request.without_webhook { drift::without_webhook } else { drift::of };
        let drifts =
            |cluster: &Cluster| Vec::from_iter(cluster.volumes.iter().flat_map(|it| of(cluster, it)));
        let keep = |cluster: &Cluster| !drifts(cluster).is_empty();
        let mut found =
            self.walk(namespace, scope, &selector, after.unwrap_or_default(), size + 1, keep).await?;
        let more = found.len() > size;
        found.truncate(size);
        let next_page_token = found.last().filter(|_| more).map(|last| {
            let ClusterRef { namespace, name, kind, group } = last.id.clone();
            query.token([namespace, name, kind, group])
        });
        self.intake.kubernetes.recall_source_settings(&mut found).await;
        let drifts = found
            .iter()
            .flat_map(|cluster| drifts(cluster).into_iter().map(|drift| show(&cluster.id, drift)));
        Ok(proto::ListDriftResponse {
            drifts: drifts.collect(),
            next_page_token: next_page_token.unwrap_or_default(),
        })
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
