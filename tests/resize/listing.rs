//! ListClusters.

use sandbox::{
    Claim, Class, GI, Provisioner, Resizer, StatefulSet, eventually,
    proto::{self, Cluster, ListClustersRequest, ListClustersResponse},
    until,
};
use tonic::{Code, Status};

use crate::*;

fn listing(s: &Scenario) -> ListClustersRequest {
    ListClustersRequest { namespace: s.namespace().into(), ..Default::default() }
}

async fn page(service: &Service, request: ListClustersRequest) -> Result<ListClustersResponse, Status> {
    Ok(service.client().list_clusters(request).await?.into_inner())
}

fn names(clusters: &[Cluster]) -> Vec<&str> {
    clusters.iter().map(|cluster| cluster.name.as_str()).collect()
}

#[tokio::test]
async fn a_cluster_shows_its_declared_requested_and_real_sizes_side_by_side() {
    let s = with_db(2).await;
    s.resizer("*", Resizer::Held);
    raise_by_hand(&s, "data-db-1", "12Gi").await;
    let service = s.serve().await;
    let claim = |name: &str, requested| proto::Claim {
        name: name.into(),
        requested_bytes: requested * GI,
        capacity_bytes: 10 * GI,
        storage_class: "standard".into(),
        usage: None,
    };
    let volume = proto::Volume {
        growth: None,
        name: "data".into(),
        declared_bytes: 10 * GI,
        claims: vec![claim("data-db-0", 10), claim("data-db-1", 12)],
        drifted: true,
        resizable: true,
        why_not: None,
        active_plan_id: String::new(),
    };
    let cluster = Cluster {
        namespace: s.namespace().into(),
        name: "db".into(),
        kind: "StatefulSet".into(),
        group: "apps".into(),
        replicas: 2,
        volumes: vec![volume],
        active_plan_ids: vec![],
    };
    assert_eq!(service.clusters().await, [cluster]);

    let plan = service.resize("db", "12Gi").await;
    assert_eq!(service.clusters().await[0].active_plan_ids, [plan.id.as_str()]);
    s.resizer("*", Resizer::Working);
    service.succeeded(&plan).await;
    until("the drift and the plan to leave the listing", || async {
        matches!(&*service.clusters().await, [db] if !db.volumes[0].drifted && db.active_plan_ids.is_empty())
    })
    .await;
}

#[tokio::test]
async fn neither_another_spelling_nor_a_drivers_rounding_is_drift() {
    let s = with_db(1).await;
    let rounding = s.class(Class::new("rounding").whole_gib()).await;
    s.statefulset(StatefulSet::new("rounded").template(Claim::new("data", "1.2Gi").class(&rounding))).await;
    s.claim(Claim::new("data-spelt-0", "1073741824").label("app", "spelt")).await;
    s.statefulset(StatefulSet::new("spelt").volume("data", "1Gi")).await;
    raise_by_hand(&s, "data-db-0", "12Gi").await;
    await_capacity(&s, "data-db-0", "12Gi").await;
    let service = s.serve().await;
    assert_eq!(names(&service.clusters().await), ["db", "rounded", "spelt"]);
    let drifted = page(&service, ListClustersRequest { drifted_only: true, ..listing(&s) }).await.unwrap();
    assert_eq!(names(&drifted.clusters), ["db"]);
}

#[tokio::test]
async fn pages_cover_every_cluster_once_while_others_come_and_go() {
    let s = scenario().await;
    s.provisioner("*", Provisioner::Held);
    for name in ["b", "c", "d", "f"] {
        s.create(StatefulSet::new(name).replicas(0).volume("data", "1Gi")).await;
    }
    for name in ["c", "e"] {
        s.create(Claim::new(name, "1Gi")).await;
    }
    let service = s.serve().await;
    let first = page(&service, ListClustersRequest { page_size: 2, ..listing(&s) }).await.unwrap();
    assert_eq!(names(&first.clusters), ["b", "c"]);

    s.delete("sts", "b").await;
    s.create(Claim::new("a", "1Gi")).await;
    s.create(Claim::new("aa", "1Gi")).await;
    until("the changes to show", || async {
        names(&service.clusters().await).starts_with(&["a", "aa", "c"])
    })
    .await;
    // Another replica takes the token, and the page size may change.
    let replica = s.serve().await;
    let next = ListClustersRequest { page_size: 4, page_token: first.next_page_token, ..listing(&s) };
    let second = page(&replica, next.clone()).await.unwrap();
    assert_eq!((names(&second.clusters), &*second.next_page_token), (vec!["c", "d", "e", "f"], ""));
    assert_ne!(first.clusters[1].kind, second.clusters[0].kind);

    for bad in [
        ListClustersRequest { label_selector: "team=a".into(), ..next.clone() },
        ListClustersRequest { page_token: "not a token".into(), ..next.clone() },
        ListClustersRequest { page_size: -1, ..next },
    ] {
        assert_eq!(page(&service, bad).await.unwrap_err().code(), Code::InvalidArgument);
    }
}

#[tokio::test]
async fn a_label_selector_picks_what_kubernetes_would() {
    let s = scenario().await;
    let set = |name| StatefulSet::new(name).replicas(0).volume("data", "1Gi");
    s.create(set("a").label("team", "payments").label("example.com/tier", "dev")).await;
    s.create(set("b").label("team", "payments")).await;
    s.create(set("c").label("team", "search")).await;
    s.create(set("d").label("team", "")).await;
    s.create(set("e")).await;
    let service = s.serve().await;
    let sets = s.path("sts", "").await;
    for selector in [
        "team=payments",
        "team == payments, example.com/tier != dev",
        "team in (search, payments)",
        "team notin (search),team",
        "!team",
        "team=",
        "team!=",
        "team in (",
        "=payments",
        "team=a b",
        "team=payments,",
    ] {
        let escaped: String = selector.bytes().map(|byte| format!("%{byte:02x}")).collect();
        let theirs = s.request("GET", &format!("{sets}?labelSelector={escaped}"), None).await;
        match (
            theirs,
            page(&service, ListClustersRequest { label_selector: selector.into(), ..listing(&s) }).await,
        ) {
            (Ok(theirs), Ok(ours)) => {
                let theirs: Vec<_> =
                    theirs["items"].as_array().unwrap().iter().map(|set| &set["metadata"]["name"]).collect();
                assert_eq!(theirs, names(&ours.clusters), "{selector}");
            }
            (Err(_), Err(status)) => assert_eq!(status.code(), Code::InvalidArgument, "{selector}"),
            (theirs, ours) => panic!("{selector}: Kubernetes gave {theirs:?}, Headroom {ours:?}"),
        }
    }
}

#[tokio::test]
async fn odd_objects_break_nothing_else() {
    let s = with_db(1).await;
    s.provisioner("*", Provisioner::Held);
    for (name, size) in [("vast", "10E"), ("fraction", "0.1Gi"), ("exponent", "1e9"), ("sliver", "1m")] {
        s.create(Claim::new(name, size)).await;
    }
    s.create(Claim::new("lost", "1Gi").with(json!({"spec": {"volumeName": "no-such-volume"}}))).await;
    s.create(Claim::new("data-db-99999999999999999999", "1Gi").label("app", "db")).await;
    s.create(StatefulSet::new("stateless")).await;
    s.create(
        StatefulSet::new("far")
            .replicas(0)
            .volume("data", "1Gi")
            .with(json!({"spec": {"ordinals": {"start": i32::MAX}}})),
    )
    .await;
    let by_expression =
        json!({"matchLabels": null, "matchExpressions": [{"key": "app", "operator": "Exists"}]});
    s.create(
        StatefulSet::new("loose")
            .replicas(0)
            .volume("data", "1Gi")
            .with(json!({"spec": {"selector": by_expression}})),
    )
    .await;

    let service = s.serve().await;
    let clusters = service.clusters().await;
    let expected = [
        "data-db-99999999999999999999",
        "db",
        "exponent",
        "far",
        "fraction",
        "loose",
        "lost",
        "sliver",
        "vast",
    ];
    assert_eq!(names(&clusters), expected);
    let requested =
        |name| clusters.iter().find(|it| it.name == name).unwrap().volumes[0].claims[0].requested_bytes;
    assert_eq!(
        ["vast", "fraction", "exponent", "sliver"].map(requested),
        [i64::MAX, 107_374_183, 1_000_000_000, 1]
    );
    service.refused(service.request("stateless", "1Gi"), Code::NotFound, "VOLUME_NOT_FOUND").await;
}

#[tokio::test]
async fn a_listing_follows_kubernetes_without_asking_it() {
    let s = scenario().await;
    let service = s.serve().await;
    assert_eq!(service.clusters().await, []);
    let requests =
        || async { s.sandbox.calls(s.namespace()).await.iter().filter(|call| call.verb != "watch").count() };
    let at_start = requests().await;

    s.statefulset(db(1)).await;
    eventually("the set to show", || async {
        service.clusters().await.into_iter().find(|it| it.name == "db")
    })
    .await;
    s.delete("sts", "db").await;
    until("its claim to be left", || async { names(&service.clusters().await) == ["data-db-0"] }).await;
    assert_eq!(requests().await, at_start);
}

#[tokio::test]
async fn a_listing_without_a_namespace_runs_across_all_that_are_watched() {
    let (one, other) = (with_db(0).await, with_db(0).await);
    let mut expected = [one.namespace(), other.namespace()];
    expected.sort();
    let both = one.service().args(&["--namespaces", &expected.join(",")]).start().await;
    let all = one.service().all_namespaces().start().await;
    for (service, is_limited) in [(both, true), (all, false)] {
        let (mut request, mut namespaces) = (ListClustersRequest::default(), Vec::new());
        request.page_size = if is_limited { 1 } else { 20 };
        loop {
            let page = page(&service, request.clone()).await.unwrap();
            namespaces.extend(page.clusters.into_iter().map(|cluster| cluster.namespace));
            request.page_token = page.next_page_token;
            if request.page_token.is_empty() {
                break;
            }
        }
        assert!(namespaces.is_sorted());
        namespaces.retain(|namespace| is_limited || expected.contains(&namespace.as_str()));
        assert_eq!(namespaces, expected);
    }
}

#[tokio::test]
async fn only_the_volume_that_a_plan_is_changing_names_it() {
    let s = scenario().await;
    s.statefulset(db(1).volume("wal", "10Gi")).await;
    let service = s.service().args(&["--workers", "0"]).start().await;

    let plan = service.accepted(of_volume("wal", service.request("db", "15Gi"))).await;

    let volumes = service.clusters().await.remove(0).volumes;
    let plans: Vec<_> = volumes.iter().map(|it| (&*it.name, &*it.active_plan_id)).collect();
    assert_eq!(plans, [("data", ""), ("wal", &*plan.id)]);
}
