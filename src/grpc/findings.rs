//! ListFindings: tries the least growth of every volume against the caches, and checks Headroom's own set-up.

use super::{Service, access::Scope, convert, page::Query, walk::Among};
use crate::{
    engine::intake::{self, Limits},
    proto,
    resize::{
        check::{self, Request},
        cluster::{Cluster, ClusterRef, Member, Volume},
        ebs::{Change, Fault},
        findings,
        plan::Mode,
        reason::{Finding, Message, Reason, Refusal, some_of},
    },
    usage::{Moment, Snapshot},
};

impl Service {
    pub(super) async fn findings(
        &self,
        mut request: proto::ListFindingsRequest,
        scope: &Scope,
    ) -> Result<proto::ListFindingsResponse, Refusal> {
        let (size, token) = (std::mem::take(&mut request.page_size), std::mem::take(&mut request.page_token));
        let among = Among::parse(&request.namespace, &request.label_selector, scope)?;
        let (clusters, next_page_token) =
            self.page_of_clusters(&among, &Query::of(&request), (size, &token), |_| true).await?;
        let usage = self.usage.at(Moment::recent()).await;

        let mut found = Vec::new();
        if token.is_empty() {
            let rights = self.missing_rights(&among).await?;
            found.extend(rights.iter().map(|text| finding(Message::new(Finding::MissingRight, text))));
            let no_figures = usage
                .as_ref()
                .err()
                .map(|why| format!("nothing shows how full volumes are, and no policy can act: {why}"));
            found.extend(no_figures.map(|text| finding(Message::new(Finding::NoFigures, text))));
        }
        let active =
            self.intake.store.active_plan_ids(&Vec::from_iter(clusters.iter().map(|it| &it.id))).await?;
        let (mut limits, mut volumes) = (Limits::default(), 0);
        for cluster in &clusters {
            for volume in &cluster.volumes {
                volumes += 1;
                // Its plan says what it waits for, and its replicas differ only for now.
                if active
                    .get(&cluster.id)
                    .is_some_and(|plans| plans.iter().any(|(name, _)| *name == volume.name))
                {
                    continue;
                }
                let of_volume = self.examine((cluster, volume), usage.as_deref().ok(), &mut limits).await?;
                let ClusterRef { namespace, name, kind, group } = &cluster.id;
                found.extend(of_volume.into_iter().map(|finding| proto::Finding {
                    namespace: namespace.clone(),
                    cluster: name.clone(),
                    kind: kind.clone(),
                    group: group.clone(),
                    volume: volume.name.clone(),
                    ..finding
                }));
            }
            tokio::task::yield_now().await;
        }
        Ok(proto::ListFindingsResponse { findings: found, next_page_token, volumes })
    }

    async fn examine(
        &self,
        (cluster, volume): (&Cluster, &Volume),
        usage: Option<&Snapshot>,
        limits: &mut Limits,
    ) -> Result<Vec<proto::Finding>, Refusal> {
        let refusal = match self.intake.mode {
            Some(mode) => {
                let least =
                    Request::exact(&cluster.id, &volume.name, Some(check::least_growth(volume)), mode);
                let least = Request { allow_large_growth: true, ..least };
                self.intake.foresee(&least, (cluster, volume), None, limits).await.err()
            }
            None => Some(intake::disabled()),
        };
        let mut found = Vec::new();
        match refusal {
            // A right that Headroom's role lacks has that reason too, and is what the caller came to hear of.
            Some(refusal)
                if refusal.reason.is_outage() && refusal.reason != Reason::KubernetesUnavailable =>
            {
                return Err(refusal);
            }
            Some(Refusal { reason, message, .. }) => {
                found.push(proto::Finding {
                    refusal: reason.to_string(),
                    ..finding(Message::new(Finding::CannotGrow, message))
                });
            }
            None => {}
        }
        found.extend(findings::differing_replicas(volume).map(finding));

        let prices = &self.intake.policy.prices;
        found.extend(findings::unmounted(volume, prices).map(|(member, message, usd)| proto::Finding {
            claim: member.name().into(),
            disk_bytes: member.disk_size().bytes(),
            cost: usd.map(|usd| convert::cost(usd, prices)),
            ..finding(message)
        }));
        let is_unseen = |member: &&Member| {
            let is_measurable = member.pod.is_some() && member.is_bound() && !member.claim.block;
            is_measurable
                && usage.is_some_and(|usage| usage.get(&cluster.id.namespace, member.name()).is_none())
        };
        let unseen = some_of(volume.members.iter().filter(is_unseen).map(Member::name));
        if !unseen.is_empty() {
            found.push(finding(Message::new(
                Finding::NoFigures,
                format!("there are no figures for {unseen}"),
            )));
        }
        Ok(found)
    }

    /// IAM is asked about the first EBS disk that is listed, since its policy can tell disks apart.
    async fn missing_rights(&self, among: &Among<'_>) -> Result<Vec<String>, Refusal> {
        let kubernetes = &self.intake.kubernetes;
        let mut namespaces = kubernetes.namespaces.clone();
        namespaces.retain(|name| among.scope.as_ref().is_none_or(|visible| visible.contains(name)));
        if kubernetes.namespaces.is_empty() {
            namespaces.push(String::new());
        }
        let uses_ebs = matches!(self.intake.mode, Some(Mode::Ebs | Mode::Auto));
        let mut missing =
            kubernetes.missing_rights(&namespaces, self.intake.policy.replace_statefulsets, uses_ebs).await?;

        let Some(ebs) = &self.intake.ebs else { return Ok(missing) };
        let on_ebs = |cluster: &Cluster| cluster.members().any(|member| member.ebs_id().is_ok());
        let first = self.walk(among, ClusterRef::default(), 1, on_ebs).await?;
        let disk =
            first.iter().flat_map(Cluster::members).find_map(|it| Some((it.ebs_id().ok()?, it.disk_size())));
        if let Some((id, size)) = disk {
            let change = Change { gib: Some(size.gib() + 1), ..Change::default() };
            let answers =
                [ebs.describe(std::slice::from_ref(&id)).await.map(drop), ebs.dry_run(&id, &change).await];
            let denied =
                answers.into_iter().filter_map(Result::err).find(|fault| matches!(fault, Fault::Denied(_)));
            missing.extend(denied.map(|fault| fault.refusal(id.as_str()).message));
        }
        Ok(missing)
    }
}

fn finding(Message { reason, message }: Message<Finding>) -> proto::Finding {
    proto::Finding { reason: reason.to_string(), message, ..Default::default() }
}
