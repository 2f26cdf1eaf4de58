//! Two clusters that operators manage. The same command resizes each in the way that it needs.

use sandbox::{
    GI, Scenario,
    operators::{Operated, Operator},
    proto::ListClustersRequest,
    until,
};

use crate::stage::{Stage, check, heading};

/// The operators run for as long as this is kept.
pub struct Clusters([(Scenario, Operated); 2]);

pub async fn seed(stage: &Stage) -> Clusters {
    let make = async |namespace, blueprint| {
        let scenario = stage.namespace(namespace).await;
        let cluster = scenario.operated(blueprint).await;
        (scenario, cluster)
    };
    let clusters = tokio::join!(
        make("billing", Operator::Zalando.cluster("ledger-db").size("40Gi")),
        make("monitoring", Operator::Prometheus.cluster("main").replicas(1).size("40Gi")),
    );
    let clusters = Clusters(clusters.into());
    for (scenario, cluster) in &clusters.0 {
        let request = ListClustersRequest { namespace: scenario.namespace().into(), ..Default::default() };
        until("Headroom to see the operator", || async {
            let listed =
                stage.service.client().list_clusters(request.clone()).await.expect("listing clusters");
            listed.get_ref().clusters.iter().any(|it| it.kind == cluster.operator.kind())
        })
        .await;
    }
    clusters
}

pub async fn play(stage: &Stage, Clusters(clusters): &Clusters) {
    heading("Under operators, where the usual steps would restart every pod");
    println!("Both operators are stand-ins that have the real ones' traps.");
    for (scenario, cluster) in clusters {
        let (name, pods) = (&cluster.name, scenario.uids("pod").await);
        stage
            .run(&format!("kubectl headroom resize {name} 60Gi -n {} --yes", scenario.namespace()))
            .await
            .ok();

        check("its operator has done no harm", cluster.harm().await.is_empty());
        for claim in cluster.claims().await {
            check(&format!("{claim} has a capacity of 60Gi"), scenario.capacity(&claim).await == 60 * GI);
        }
        let agree = cluster.declared().await == 60 * GI
            && cluster.templates().await.iter().all(|&size| size == 60 * GI);
        check(&format!("{} {name} and its StatefulSets declare 60Gi", cluster.operator.kind()), agree);
        check("it is not paused", cluster.resource().await["spec"]["paused"].is_null());
        check("every pod has the UID that it had", scenario.uids("pod").await == pods);
    }
}
