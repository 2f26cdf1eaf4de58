//! A resize leaves every field with the manager that had it, so that no later server-side apply conflicts.

use sandbox::{
    Claim, GI,
    ec2::{Ec2, disk_of},
    notice,
    operators::Operator,
    proxy::Proxy,
};

use crate::*;

/// The object less the one annotation that a resize adds to it, and less the ownership of that.
pub fn without_source_note(mut object: Value) -> Value {
    fn remove(from: &mut Value, keys: &[&str]) {
        let Some(map) = from.as_object_mut() else { return };
        let is_gone = match (map.get_mut(keys[0]), &keys[1..]) {
            (None, _) => false,
            (Some(_), []) => true,
            (Some(inner), rest) => {
                let before = inner.clone();
                remove(inner, rest);
                *inner != before && [json!({}), json!({".": {}})].contains(inner)
            }
        };
        map.retain(|key, _| !is_gone || key != keys[0]);
    }
    remove(&mut object["metadata"], &["annotations", "headroom.io/source-sizes"]);
    for entry in object["metadata"]["managedFields"].as_array_mut().unwrap() {
        remove(entry, &["fieldsV1", "f:metadata", "f:annotations", "f:headroom.io/source-sizes"]);
    }
    object
}

/// Who owns what, apart from the status.
fn managers(object: &Value) -> Vec<String> {
    let object = without_source_note(object.clone());
    let entries = object["metadata"]["managedFields"].as_array().unwrap().iter();
    let entries = entries.filter(|entry| entry["subresource"].is_null());
    let mut found =
        Vec::from_iter(entries.map(|it| format!("{} {} {}", it["manager"], it["operation"], it["fieldsV1"])));
    found.sort();
    found
}

#[tokio::test]
async fn helm_applies_a_grown_claim_at_its_size_and_at_a_larger_one_although_the_service_crashed() {
    let s = scenario().await;
    s.file("chart/Chart.yaml", "{apiVersion: v2, name: media, version: 1.0.0}");
    let claim = Claim::new("media", "{{ .Values.size }}").label("tier", "gold");
    s.file("chart/templates/claim.yaml", Value::from(claim).to_string());
    let upgrade = async |size: &str| {
        s.run("helm", &["upgrade", "--install", "media", "./chart", "--server-side=true", "--set", size])
            .await
    };
    upgrade("size=10Gi").await.ok();
    let before = s.await_bound("media").await;
    let proxy = Proxy::start(&s);
    let service = proxy.route(s.service().args(&["--lease", "1s"])).start().await;
    let write = proxy.hold("patch persistentvolumeclaims/media");
    let plan = service.resize("media", "15Gi").await;
    assert_mentions(notice(&plan, "UPDATE_SOURCE"), &["Helm", "claim media", "requests.storage to 15Gi"]);

    let answer = write.caught().await.deliver().await;
    service.kill();
    drop(answer);
    let after = s.get("pvc", "media").await;
    assert_eq!(managers(&after), managers(&before));
    assert_eq!(after["metadata"]["labels"], before["metadata"]["labels"]);

    s.serve().await.succeeded(&plan).await;
    assert_eq!(changes(&s).await.len(), 1);
    upgrade("size=15Gi").await.ok();
    upgrade("size=20Gi").await.ok();
    assert_eq!(s.requested("media").await, 20 * GI);
}

#[tokio::test]
async fn kubectl_can_move_from_client_side_to_server_side_after_a_resize() {
    let s = scenario().await;
    let apply = async |size, side| {
        let file = s.file("claim.json", Value::from(Claim::new("media", size)).to_string());
        s.run("kubectl", &["apply", side, "-f", &file]).await.ok();
    };
    apply("10Gi", "--server-side=false").await;
    let before = s.await_bound("media").await;
    let service = s.serve().await;

    let plan = service.succeeded(&service.resize("media", "15Gi").await).await;

    assert_mentions(notice(&plan, "UPDATE_SOURCE"), &["kubectl apply", "15Gi in the manifest"]);
    assert_eq!(managers(&s.get("pvc", "media").await), managers(&before));
    apply("15Gi", "--server-side=true").await;
    apply("20Gi", "--server-side=true").await;
}

#[tokio::test]
async fn a_persistent_volume_that_was_grown_through_ebs_can_be_applied_again() {
    let (s, ec2) = (scenario().await, Ec2::start().unwrap());
    let class = s.class(ec2.class("fixed", "gp3").fixed()).await;
    let name = s.claim(Claim::new("media", "10Gi").class(&class)).await["spec"]["volumeName"].take();
    disk_of(&s, "media").await;
    let manifest = |size| json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": {"capacity": {"storage": size}}});
    s.try_apply(manifest("10Gi"), "deployer", false).await.unwrap();
    let service = ec2.service(&s).start().await;

    let plan = service.resize("media", "15Gi").await;
    assert_mentions(
        notice(&plan, "UPDATE_SOURCE"),
        &["deployer", "PersistentVolume", "spec.capacity.storage to 15Gi"],
    );
    s.await_object("pv", name.as_str().unwrap(), |pv| pv["spec"]["capacity"]["storage"] == "15Gi").await;

    s.try_apply(manifest("20Gi"), "deployer", false).await.unwrap();
}

#[tokio::test]
async fn an_operators_resource_keeps_its_fields_and_their_managers() {
    for operator in [Operator::CloudNativePg, Operator::Eck, Operator::Prometheus] {
        let s = scenario().await;
        let blueprint = |size| {
            let blueprint = operator.cluster("db").replicas(1).size(size);
            blueprint.with(json!({"metadata": {"labels": {"tier": "gold"}}}))
        };
        let cluster = s.operated(blueprint("10Gi")).await;
        // As if the applier had created it.
        let applied = s.try_apply(blueprint("10Gi"), "deployer", false).await.unwrap();
        let entries = applied["metadata"]["managedFields"].as_array().unwrap().iter();
        let own = Vec::from_iter(entries.filter(|entry| entry["manager"] == "deployer"));
        cluster.patch(json!({"metadata": {"managedFields": own}})).await;
        let before = cluster.resource().await;
        let service = s.serve().await;

        let request = ResizeVolumeRequest { override_gitops: true, ..service.request("db", "15Gi") };
        service.succeeded(&service.accepted(request).await).await;

        let after = cluster.resource().await;
        assert_eq!(managers(&after), managers(&before), "{}", operator.kind());
        assert_eq!(after["spec"].to_string(), before["spec"].to_string().replace("10Gi", "15Gi"));
        cluster.assert_unharmed().await;
        cluster.stop().await;
        s.try_apply(blueprint("20Gi"), "deployer", false).await.unwrap();
    }
}
