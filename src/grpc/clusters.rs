//! ListClusters, from the caches.

use std::cmp::Reverse;

use super::{
    Service,
    access::Scope,
    convert,
    growth::add_growth,
    named::Name,
    page::{self, Query},
    parse,
    walk::Among,
};
use crate::{
    engine::intake,
    proto,
    resize::{
        check,
        cluster::{Cluster, ClusterRef, Volume},
        reason::{Reason, Refusal},
    },
    usage::{Moment, Snapshot},
};

/// The fullest claim's fullness, so that the fullest cluster sorts first and an unknown one last.
type Rank = Reverse<Option<u32>>;

/// Where a page ended.
#[derive(Default)]
struct Position {
    /// The moment of the usage by which the listing is ordered, if it is.
    moment: Option<Moment>,
    rank: Rank,
    id: ClusterRef,
}

impl Position {
    fn read([moment, rank, namespace, name, kind, group]: [String; 6]) -> Result<Self, Refusal> {
        let expired = || parse::invalid("page_token", "has expired; start again without it");
        let moment = number(&moment)?.map(|second| Moment::resume(second).ok_or_else(expired)).transpose()?;
        Ok(Self { moment, rank: Reverse(number(&rank)?), id: ClusterRef { namespace, name, kind, group } })
    }

    fn write(self) -> [String; 6] {
        let ClusterRef { namespace, name, kind, group } = self.id;
        let moment = self.moment.map(|moment| moment.second().to_string()).unwrap_or_default();
        [moment, self.rank.0.map(|rank| rank.to_string()).unwrap_or_default(), namespace, name, kind, group]
    }
}

fn number<T: std::str::FromStr>(text: &str) -> Result<Option<T>, Refusal> {
    (!text.is_empty()).then(|| text.parse().map_err(|_| page::bad_token())).transpose()
}

fn rank(cluster: &Cluster, usage: &Snapshot) -> Rank {
    let members = cluster.volumes.iter().flat_map(|volume| &volume.members);
    let fills = members.filter_map(|member| usage.get(&cluster.id.namespace, member.name()));
    Reverse(fills.map(|fill| fill.fullness()).max())
}

fn add_usage(cluster: &mut proto::Cluster, usage: &Snapshot) {
    for claim in cluster.volumes.iter_mut().flat_map(|volume| &mut volume.claims) {
        claim.usage = usage.get(&cluster.namespace, &claim.name).map(|fill| proto::Usage {
            used_bytes: fill.used_bytes,
            filesystem_bytes: fill.filesystem_bytes,
            seconds_until_full: fill.seconds_until_full,
        });
    }
}

impl Service {
    pub(super) async fn clusters(
        &self,
        mut request: proto::ListClustersRequest,
        scope: &Scope,
    ) -> Result<proto::ListClustersResponse, Refusal> {
        let size = page::size(std::mem::take(&mut request.page_size))?;
        let token = std::mem::take(&mut request.page_token);
        let query = Query::of(&request);
        let after = query.position(&token)?.map(Position::read).transpose()?;
        let order = proto::ClusterOrder::try_from(request.order)
            .map_err(|_| parse::invalid("order", format!("is {}, which is not an order", request.order)))?;
        let among = Among::parse(&request.namespace, &request.label_selector, scope)?;
        let name = Name::parse(&request.cluster, &request.kind)?;
        self.intake.require_cache()?;

        // The first page settles the order. Other figures later on would skip or repeat clusters.
        let pinned = after.as_ref().and_then(|after| after.moment);
        let moment = pinned.unwrap_or_else(Moment::recent);
        let usage = self.usage.at(moment).await;
        let ordered_by = match (&usage, pinned) {
            (Err(why), Some(_)) => {
                let message = format!("{why}; try again, or start again without page_token");
                return Err(Refusal::new(Reason::PrometheusUnavailable, message));
            }
            (Ok(usage), Some(_)) => Some(usage),
            (Ok(usage), None) if after.is_none() && order == proto::ClusterOrder::Fullest => Some(usage),
            _ => None,
        };

        let rank = |cluster: &Cluster| ordered_by.map(|usage| rank(cluster, usage)).unwrap_or_default();
        let keep = |cluster: &Cluster| {
            let follows = |after: &Position| (rank(cluster), &cluster.id) > (after.rank, &after.id);
            (!request.drifted_only || cluster.volumes.iter().any(Volume::is_drifted))
                && after.as_ref().is_none_or(follows)
        };
        let (start, most) = match (ordered_by, &after) {
            (Some(_), _) => (ClusterRef::default(), usize::MAX),
            (None, after) => (after.as_ref().map(|after| after.id.clone()).unwrap_or_default(), size + 1),
        };
        let mut found = match &name {
            None => self.walk(&among, start, most, keep).await?,
            Some(name) => {
                let named =
                    self.named(among.namespace, scope, name).await?.into_iter().map(|(cluster, _)| cluster);
                named
                    .filter(|cluster| among.selector.matches(&cluster.meta().labels) && keep(cluster))
                    .collect()
            }
        };
        // A workload can mount several claims of one cluster.
        found.dedup_by(|one, other| one.id == other.id);
        // The sort is stable, so equally full clusters stay in the order of their names.
        found.sort_by_cached_key(rank);
        let more = found.len() > size;
        found.truncate(size);
        let next_page_token = found.last().filter(|_| more).map(|last| {
            query.token(
                Position { moment: ordered_by.map(|_| moment), rank: rank(last), id: last.id.clone() }
                    .write(),
            )
        });

        self.intake.kubernetes.recall_source_settings(&mut found).await;
        let ids: Vec<_> = found.iter().map(|cluster| &cluster.id).collect();
        let mut plans = self.intake.store.active_plan_ids(&ids).await?;
        let why_not = |cluster: &Cluster, volume: &Volume| match self.intake.mode {
            Some(mode) => check::obstacle(cluster, volume, mode, &self.intake.policy),
            None => Some(intake::disabled()),
        };
        let outlooks = self.growth.outlooks();
        let clusters = found.iter().map(|cluster| {
            let mut shown =
                convert::cluster(cluster, &plans.remove(&cluster.id).unwrap_or_default(), why_not);
            if let Ok(usage) = &usage {
                add_usage(&mut shown, usage);
            }
            add_growth(&mut shown, &cluster.id, &outlooks, &self.intake.policy.prices);
            shown
        });
        Ok(proto::ListClustersResponse {
            clusters: clusters.collect(),
            next_page_token: next_page_token.unwrap_or_default(),
            usage_unknown_reason: usage.as_ref().err().map(ToString::to_string).unwrap_or_default(),
        })
    }
}
