//! A volume that is filling grows under a policy, with no call.

use sandbox::{Fill, GI, StatefulSet};

use crate::stage::{Stage, check, heading};

const CLAIMS: [&str; 2] = ["data-events-0", "data-events-1"];

/// They gain 1.2Gi a day.
fn figures() -> [(&'static str, Fill); 2] {
    [(CLAIMS[0], 78.0), (CLAIMS[1], 80.0)].map(|(claim, used)| (claim, Fill::new(used, 100.0).gaining(0.05)))
}

pub async fn seed(stage: &Stage) {
    stage.prometheus.remember(&figures()).await;
}

pub async fn play(stage: &Stage) {
    let (s, prometheus) = (&stage.shop, &stage.prometheus);
    heading("A policy grows a filling volume, and nobody calls");
    println!("Prometheus is real. The figures that it is given are made up, as no disk exists.");
    let events = StatefulSet::new("events").replicas(2).parallel().volume("data", "100Gi");
    tokio::join!(s.install_policies(), s.statefulset(events));
    let pods = s.uids("pod").await;
    for (claim, fill) in figures() {
        prometheus.report(claim, fill).await;
    }

    let policy = "apiVersion: headroom.io/v1\nkind: GrowthPolicy\nmetadata: {name: databases}\nspec: {maxSize: 2Ti, clusters: [events]}\n";
    s.file("policy.yaml", policy);
    print!("\n{policy}");
    stage.run("kubectl apply -f policy.yaml").await.ok();
    stage.service.in_state("events", "ENOUGH_ROOM").await;
    stage.run("kubectl headroom growth events").await.ok();

    println!("\nAn import begins, and takes {} to 97%.", CLAIMS[1]);
    prometheus.report(CLAIMS[1], Fill::new(97.0, 100.0)).await;
    let status =
        s.await_object("GrowthPolicy", "databases", |it| it["status"]["lastGrowth"].is_object()).await;
    let plan = stage.service.plan(status["status"]["lastGrowth"]["plan"].as_str().unwrap()).await;
    stage.service.succeeded(&plan).await;
    stage.run("kubectl headroom plan events").await.ok();
    for (claim, used) in CLAIMS.into_iter().zip([78.0, 97.0]) {
        prometheus.report(claim, Fill::new(used, (plan.target_bytes / GI) as f64)).await;
    }
    s.await_object("GrowthPolicy", "databases", |it| it["status"]["held"] == 0).await;
    stage.run("kubectl get growthpolicies -o wide").await.ok();

    heading("Read back from Kubernetes");
    check("the policy asked for the plan", plan.requested_by == "GrowthPolicy shop/databases");
    for claim in CLAIMS {
        let capacity = s.capacity(claim).await;
        check(
            &format!("{claim} has grown to {}", plan.target_size),
            capacity == plan.target_bytes && capacity > 100 * GI,
        );
    }
    check("the StatefulSet declares that size", s.declared("events", "data").await == plan.target_bytes);
    check("every pod has the UID that it had", s.uids("pod").await == pods);
}
