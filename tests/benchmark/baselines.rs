//! What Headroom is measured against: its own writes from a bare client, and the usual runbook.

use std::{collections::HashMap, time::Instant};

use futures::{StreamExt, future::join_all};
use k8s_openapi::api::apps::v1::StatefulSet;
use kube::{
    Api,
    api::{WatchEvent, WatchParams},
};
use sandbox::Scenario;
use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::for_each;

fn claims(name: &str) -> [String; 3] {
    [0, 1, 2].map(|ordinal| format!("data-{name}-{ordinal}"))
}

fn successor(set: &Value, name: &str, size: &str) -> Value {
    let mut spec = set["spec"].clone();
    spec["volumeClaimTemplates"][0]["spec"]["resources"]["requests"]["storage"] = size.into();
    json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": name}, "spec": spec})
}

/// Sends the writes that Headroom sends, dry runs and Events included, and returns the seconds to the
/// last of them. It reads beforehand, checks nothing, and waits only for each StatefulSet to be gone.
pub async fn floor(s: &Scenario, names: &[String], size: &str) -> f64 {
    let (sets_path, claims_path, events_path) =
        (&s.path("sts", "").await, &s.path("pvc", "").await, &s.path("Event", "").await);
    let revisions_path = &s.path("ControllerRevision", "").await;
    let listed = s.request("GET", sets_path, None).await.unwrap();
    let sets: HashMap<_, _> = listed["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|set| (set["metadata"]["name"].as_str().unwrap(), (set, Notify::new())))
        .collect();
    let api = Api::<StatefulSet>::namespaced(s.client(), s.namespace());
    let watch = api
        .watch_metadata(&WatchParams::default(), listed["metadata"]["resourceVersion"].as_str().unwrap())
        .await
        .unwrap();
    let deletions = watch.for_each(|event| {
        if let WatchEvent::Deleted(set) = event.unwrap() {
            sets[set.metadata.name.unwrap().as_str()].1.notify_one();
        }
        async {}
    });

    let client = s.sandbox.control_plane.connect(&s.sandbox.identity.token, s.namespace()).await;
    let send = async |method: &str, path: String, body: Value| {
        drop(client.request(method, &path, Some(&body)).await.unwrap())
    };
    let replay = async |name: &String| {
        let (set, gone) = &sets[name.as_str()];
        let grow = |query: &str| {
            let body = json!({"spec": {"resources": {"requests": {"storage": size}}}});
            join_all(
                claims(name)
                    .map(|claim| send("PATCH", format!("{claims_path}/{claim}{query}"), body.clone())),
            )
        };
        let dry_create = |name: &str| {
            let (path, set) = (format!("{sets_path}?dryRun=All"), successor(set, name, size));
            let client = &client;
            async move { client.request("POST", &path, Some(&set)).await.is_ok() }
        };
        let probe = async || {
            let passed = tokio::join!(dry_create(&format!("{name}-probe")), dry_create(name));
            assert_eq!(passed, (true, false), "only the set's own name is taken");
        };
        let revision = format!("{revisions_path}/{}", set["status"]["updateRevision"].as_str().unwrap());
        let save = |copy: Option<String>| {
            send("PATCH", revision.clone(), json!({"metadata": {"annotations": {"floor/saved": copy}}}))
        };
        let event = |reason: &str| {
            let about = json!({"kind": "StatefulSet", "namespace": s.namespace(), "name": name});
            send(
                "POST",
                events_path.clone(),
                json!({"metadata": {"generateName": "floor-"}, "involvedObject": about, "reason": reason}),
            )
        };
        tokio::join!(grow("?dryRun=All"), probe());
        event("ResizeStarted").await;
        grow("").await;
        probe().await;
        save(Some(successor(set, name, size).to_string())).await;
        send("DELETE", format!("{sets_path}/{name}"), json!({"propagationPolicy": "Orphan"})).await;
        gone.notified().await;
        send("POST", sets_path.clone(), successor(set, name, size)).await;
        send(
            "PATCH",
            format!("{sets_path}/{name}"),
            json!({"metadata": {"managedFields": set["metadata"]["managedFields"]}}),
        )
        .await;
        save(None).await;
        event("ResizeSucceeded").await;
    };
    let started = Instant::now();
    tokio::select! {
        () = for_each(names, |name| replay(name)) => started.elapsed().as_secs_f64(),
        () = deletions => panic!("the floor's watch ended"),
    }
}

/// Patch, wait, orphan-delete and create with kubectl, one cluster after another.
pub async fn runbook(s: &Scenario, names: &[String], size: &str) -> f64 {
    let file = s.sandbox.directory("runbook").join("set.json");
    let patch = json!({"spec": {"resources": {"requests": {"storage": size}}}}).to_string();
    let started = Instant::now();
    for name in names {
        let set: Value =
            serde_json::from_str(&s.run("kubectl", &["get", "sts", name, "-o", "json"]).await.ok()).unwrap();
        std::fs::write(&file, successor(&set, name, size).to_string()).unwrap();
        let [a, b, c] = &claims(name);
        for claim in [a, b, c] {
            s.run("kubectl", &["patch", "pvc", claim, "-p", &patch]).await.ok();
        }
        s.run(
            "kubectl",
            &["wait", "pvc", a, b, c, &format!("--for=jsonpath={{.status.capacity.storage}}={size}")],
        )
        .await
        .ok();
        s.run("kubectl", &["delete", "sts", name, "--cascade=orphan"]).await.ok();
        s.run("kubectl", &["create", "-f", file.to_str().unwrap()]).await.ok();
    }
    started.elapsed().as_secs_f64()
}
