//! Usage from a real Prometheus, which is given the kubelets' series through remote write.

use sandbox::{
    Claim, Fill, GI, Prometheus, Scenario, Service, StatefulSet, eventually,
    proto::{ClusterOrder, ListClustersRequest, ListClustersResponse},
};

use crate::{HEADROOM, kubectl::Kubectl};

/// Stores a filesystem of 100Gi that is now `percent` full and gains `hourly` percent an hour.
/// The samples reach a little into the future, as if they went on being scraped.
async fn record(prometheus: &Prometheus, labels: [(&str, &str); 3], percent: f64, hourly: f64) {
    prometheus.write(Fill::new(percent, 100.0).gaining(hourly).series(&labels, -20..=5)).await;
}

async fn serve(prometheus: &Prometheus, s: &Scenario, flags: &[&str]) -> Service {
    let url = format!("https://user:sesame@{}/", prometheus.port);
    let args = ["--prometheus-url", &url, "--prometheus-ca-file", &prometheus.ca_file];
    s.service().args(&args).args(flags).start().await
}

fn labels<'a>(s: &'a Scenario, claim: &'a str, cluster: &'a str) -> [(&'a str, &'a str); 3] {
    [("namespace", s.namespace()), ("persistentvolumeclaim", claim), ("cluster", cluster)]
}

async fn fullest(service: &Service, page_size: i32, page_token: String) -> ListClustersResponse {
    let order = ClusterOrder::Fullest.into();
    let request = ListClustersRequest { order, page_size, page_token, ..Default::default() };
    service.client().list_clusters(request).await.unwrap().into_inner()
}

#[tokio::test]
async fn a_listing_shows_how_full_each_claim_is_and_pages_from_the_fullest_on_any_replica() {
    let s = Scenario::new(HEADROOM).await;
    let claims =
        ["archive", "blind", "logs", "media", "unknown"].map(|name| s.claim(Claim::new(name, "100Gi")));
    let db = s.statefulset(StatefulSet::new("orders-db").replicas(2).parallel().volume("pgdata", "100Gi"));
    let (prometheus, ..) = tokio::join!(Prometheus::start(&s), db, futures::future::join_all(claims));
    for (claim, cluster, percent, hourly) in [
        ("pgdata-orders-db-0", "here", 20.0, 0.0),
        ("pgdata-orders-db-1", "here", 96.6, 1.0),
        ("archive", "here", 50.0, 0.0),
        ("archive", "there", 99.0, 0.0),
        ("logs", "here", 82.0, -1.0),
        ("media", "here", 50.0, 0.0),
    ] {
        record(&prometheus, labels(&s, claim, cluster), percent, hourly).await;
    }
    let flags = ["--prometheus-selector", r#"cluster="here""#, "--prometheus-timeout", "1m"];
    let replicas: [Service; 2] =
        tokio::join!(serve(&prometheus, &s, &flags), serve(&prometheus, &s, &flags)).into();

    let (mut clusters, mut token) = (Vec::new(), String::new());
    for replica in replicas.iter().cycle() {
        let page = fullest(replica, 1, token).await;
        assert_eq!((page.clusters.len(), page.usage_unknown_reason.as_str()), (1, ""));
        clusters.extend(page.clusters);
        token = page.next_page_token;
        if token.is_empty() || clusters.len() > 6 {
            break;
        }
    }
    let names: Vec<_> = clusters.iter().map(|cluster| cluster.name.as_str()).collect();
    assert_eq!(names, ["orders-db", "logs", "archive", "media", "blind", "unknown"]);

    let usage = |cluster: usize, claim: usize| clusters[cluster].volumes[0].claims[claim].usage;
    let (steady, filling) = (usage(0, 0).unwrap(), usage(0, 1).unwrap());
    assert_eq!(
        (steady.used_bytes, steady.filesystem_bytes, steady.seconds_until_full),
        (20 * GI, 100 * GI, None)
    );
    // 3.4 hours, give or take the minutes between the samples and the listing.
    assert!((filling.seconds_until_full.unwrap() - 12_240).abs() <= 300, "{filling:?}");
    assert_eq!((usage(1, 0).unwrap().seconds_until_full, usage(4, 0)), (None, None));

    insta::assert_snapshot!(Kubectl::direct(&s, &replicas[0]).transcript(&["list --sort-by fullest"]).await);

    // Going on by name instead would skip some clusters and repeat others.
    let page_token = fullest(&replicas[0], 1, String::new()).await.next_page_token;
    prometheus.daemon.kill();
    replicas[1].restart().await;
    let request =
        ListClustersRequest { order: ClusterOrder::Fullest.into(), page_token, ..Default::default() };
    let status = replicas[1].client().list_clusters(request).await.unwrap_err();
    assert_eq!(sandbox::reason(&status), "PROMETHEUS_UNAVAILABLE");
}

#[tokio::test]
async fn a_listing_works_and_says_why_usage_is_unknown_while_prometheus_is_of_no_use() {
    let s = Scenario::new(HEADROOM).await;
    let (prometheus, _) = tokio::join!(Prometheus::start(&s), s.claim(Claim::new("uploads", "100Gi")));
    let says = async |service: &Service, expected: &str| {
        let listing = eventually(expected, || async {
            Some(fullest(service, 0, String::new()).await)
                .filter(|it| it.usage_unknown_reason.contains(expected))
        });
        let listing = listing.await;
        assert_eq!(listing.clusters[0].volumes[0].claims[0].usage, None);
        assert!(!(listing.usage_unknown_reason + &service.log()).contains("sesame"));
    };
    let (unset, empty, mistyped, hung, down) = tokio::join!(
        s.serve(),
        serve(&prometheus, &s, &[]),
        serve(&prometheus, &s, &["--prometheus-selector", "cluster=unquoted"]),
        serve(&prometheus, &s, &["--prometheus-timeout", "1s"]),
        serve(&prometheus, &s, &[]),
    );

    says(&unset, "--prometheus-url").await;
    says(&empty, "has no kubelet_volume_stats_used_bytes").await;
    says(&mistyped, "parse error").await;
    prometheus.daemon.freeze();
    says(&hung, "--prometheus-timeout passed").await;
    prometheus.daemon.kill();
    says(&down, "Connection refused").await;

    prometheus.daemon.respawn();
    prometheus.await_ready().await;
    record(&prometheus, labels(&s, "uploads", "here"), 40.0, 0.0).await;
    let usage = eventually("usage", || async { down.clusters().await[0].volumes[0].claims[0].usage }).await;
    assert_eq!(usage.used_bytes, 40 * GI);
}
