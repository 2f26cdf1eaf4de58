//! Neither the webhook nor its annotations give anyone more than the API would.

use sandbox::{Kubernetes, until};

use crate::*;

/// Under `--auth kubernetes`. `stranger` may edit StatefulSets, and `resizer` may also start plans.
async fn guarded() -> (Site, Kubernetes, Kubernetes) {
    let s = Scenario::new(HEADROOM).await;
    let edit = json!({"apiGroups": ["apps"], "resources": ["statefulsets"], "verbs": ["*"]});
    let resize = json!({"apiGroups": ["headroom.io"], "resources": ["plans"], "verbs": ["create"]});
    for (user, rules) in [("stranger", json!([edit])), ("resizer", json!([edit, resize]))] {
        let (version, metadata) = ("rbac.authorization.k8s.io/v1", json!({"name": user}));
        s.create(json!({"apiVersion": version, "kind": "Role", "metadata": metadata, "rules": rules})).await;
        let (role, subjects) =
            (json!({"kind": "Role", "name": user}), json!([{"kind": "User", "name": user}]));
        s.create(json!({"apiVersion": version, "kind": "RoleBinding", "metadata": metadata, "roleRef": role, "subjects": subjects})).await;
    }
    s.apply(db("10Gi")).await;
    s.await_ready("db").await;
    let plane = &s.sandbox.control_plane;
    let connect = |user| plane.connect(plane.token(user), s.namespace());
    let (stranger, resizer) = tokio::join!(connect("stranger"), connect("resizer"));
    let webhook = s.webhook().await;
    let service = webhook.start(s.service().args(&["--auth", "kubernetes", "--max-size", "1Ti"])).await;
    (Site { service, webhook, s }, stranger, resizer)
}

impl Site {
    /// Who asked for each plan, from the database, since the tests' client has no credentials.
    async fn requesters(&self) -> Vec<String> {
        let query = sqlx::query_scalar("SELECT requested_by FROM plans ORDER BY create_time");
        query.fetch_all(&mut self.s.database().await).await.unwrap()
    }

    async fn await_template(&self, gib: i64) {
        let size = format!("{gib}Gi");
        let pointer = "/spec/volumeClaimTemplates/0/spec/resources/requests/storage";
        self.s.await_object("sts", "db", |set| set.pointer(pointer).is_some_and(|it| *it == size)).await;
    }
}

fn annotations(annotations: Value) -> Value {
    json!({"metadata": {"annotations": annotations}})
}

#[tokio::test]
async fn only_an_applier_who_may_start_plans_grows_a_volume_and_anyone_may_apply_the_old_size() {
    let (site, stranger, resizer) = guarded().await;
    let by_hand = annotations(json!({WANTED_SIZE: "data=20Gi"}));
    for answer in [
        stranger.try_apply(db("20Gi"), "sandbox", true).await,
        stranger.try_patch("sts", "db", by_hand).await,
    ] {
        let (code, message) = denial(answer);
        assert_eq!(code, 403);
        assert_mentions(&message, &["\"stranger\" may not create plans.headroom.io", "headroom-resizer"]);
    }

    resizer.apply(db("20Gi")).await;
    site.await_template(20).await;
    stranger.apply(db("10Gi")).await;

    assert_eq!(site.s.declared("db", "data").await, 20 * GI);
    assert_eq!(site.requesters().await, ["resizer"]);
}

#[tokio::test]
async fn an_annotation_by_hand_is_checked_like_any_request_and_bears_its_writers_name() {
    let (site, _, resizer) = guarded().await;
    let forged = r#"statefulset {"data":{"user":"admin","time":"2030-01-01T00:00:00Z","signature":"AAAA"}}"#;
    let write = |sizes: &str| {
        resizer.try_patch("sts", "db", annotations(json!({WANTED_SIZE: sizes, WANTED_BY: forged})))
    };
    for (sizes, words) in [
        ("data=2Ti", "SIZE_ABOVE_LIMIT"),
        ("wal=20Gi", "has no volume \"wal\""),
        ("20Gi", "must name each volume"),
        ("data=+20Gi", "absolute size"),
        ("data=20Gi,data=30Gi", "twice"),
    ] {
        assert_mentions(&denial(write(sizes).await).1, &[words]);
    }

    write(" data = 20Gi ,").await.unwrap();

    site.await_template(20).await;
    assert_eq!(site.requesters().await, ["resizer"]);
}

#[tokio::test]
async fn what_is_written_past_the_webhook_gives_neither_power_nor_a_name() {
    let (site, stranger, resizer) = guarded().await;
    // A dry run gives a real signature, for another size.
    let path = format!("{}?dryRun=All", site.s.path("sts", "db").await);
    let signed = resizer.request("PATCH", &path, Some(&annotations(json!({WANTED_SIZE: "data=11Gi"})))).await;
    let seal = signed.unwrap()["metadata"]["annotations"][WANTED_BY].take();
    assert_mentions(seal.as_str().unwrap(), &["resizer"]);
    site.service.kill();

    let replay = annotations(json!({WANTED_SIZE: "data=11Gi", WANTED_BY: seal}));
    until("the chart's policy to be in force", || async {
        stranger.request("PATCH", &path, Some(&replay)).await.is_err()
    })
    .await;
    assert_mentions(
        &denial(stranger.try_patch("sts", "db", replay.clone()).await).1,
        &["only those who may create plans"],
    );
    site.s.patch("sts", "db", annotations(json!({WANTED_BY: seal}))).await;
    // A seal that has stayed behind does not serve whoever writes its size back.
    assert_eq!(
        denial(stranger.try_patch("sts", "db", annotations(json!({WANTED_SIZE: "data=11Gi"}))).await).0,
        403
    );
    site.s.patch("sts", "db", annotations(json!({WANTED_SIZE: "data=20Gi"}))).await;
    site.service.restart().await;

    assert_mentions(
        &site.event("ResizeRefused").await,
        &["data=20Gi", "without the webhook seeing who wrote it"],
    );
    // Nor does a later update by someone who may adopt it.
    resizer.apply(db("5Gi")).await;
    assert_eq!(site.annotation(WANTED_BY).await, Value::Null);
    assert_eq!(site.requesters().await, [""; 0]);
}

#[tokio::test]
async fn a_create_with_the_annotations_succeeds_and_asks_only_for_whoever_may() {
    let (site, stranger, resizer) = guarded().await;
    let set = |name| {
        let set = StatefulSet::new(name).replicas(0).volume("data", "10Gi");
        set.annotation(WANTED_SIZE, "data=20Gi").annotation(WANTED_BY, "statefulset {}")
    };

    assert_eq!(stranger.create(set("theirs")).await["metadata"]["annotations"][WANTED_BY], Value::Null);
    site.event("ResizeRefused").await;
    resizer.create(set("ours")).await;

    until("a plan", || async { !site.requesters().await.is_empty() }).await;
    assert_eq!(site.requesters().await, ["resizer"]);
}

#[tokio::test]
async fn without_authentication_an_unsigned_size_is_anonymous_and_held_to_the_limits_and_the_selector() {
    let s = Scenario::new(HEADROOM).await;
    let selector = json!({"webhook": {"namespaceSelector": {"matchLabels": {"volumes": "growable"}}}});
    let webhook = s.webhook_with(json!({}), selector).await;
    s.statefulset(db("10Gi").annotation(WANTED_SIZE, "data=20Gi")).await;
    let service = webhook.served_by(s.service().args(&["--max-size", "1Ti"])).start().await;
    let site = Site { service, webhook, s };
    assert_mentions(&site.event("ResizeRefused").await, &["does not apply here"]);
    assert_eq!(denial(site.s.try_apply(db("20Gi"), "sandbox", true).await).0, 422);
    assert_eq!(site.plans().await, []);

    site.service.kill();
    site.s
        .patch("Namespace", site.s.namespace(), json!({"metadata": {"labels": {"volumes": "growable"}}}))
        .await;
    site.s
        .statefulset(
            StatefulSet::new("huge").replicas(0).volume("data", "1Ti").annotation(WANTED_SIZE, "data=2Ti"),
        )
        .await;
    site.service.restart().await;

    assert_eq!(site.succeeded(1).await.requested_by, "anonymous");
    let is_refusal =
        |event: &Value| event["message"].as_str().is_some_and(|it| it.contains("SIZE_ABOVE_LIMIT"));
    until("the other to be refused", || async { site.s.list("Event").await.iter().any(is_refusal) }).await;
    site.assert_sizes(20, 20).await;
    assert_eq!(site.plans().await.len(), 1);
}

#[tokio::test]
async fn mode_off_refuses_a_larger_size_and_keeps_a_smaller_one_harmless() {
    let site = Site::with_args(&["--resize-mode", "off"]).await;
    site.flux(db("10Gi")).await.unwrap();
    assert_mentions(&denial(site.flux(db("20Gi")).await).1, &["RESIZE_DISABLED"]);
    site.flux(db("5Gi")).await.unwrap();
    assert_eq!(site.s.declared("db", "data").await, 10 * GI);
}
