//! The chart under real Helm. Its pods are admitted and scheduled, but no container runs.

use sandbox::{CHART, GI, Scenario, notice, objects};
use serde_json::{Value, json};

use crate::{HEADROOM, callers::allowed, helm::*};

async fn await_pods(s: &Scenario, replicas: i64) {
    s.await_object("Deployment", "headroom", |it| {
        it["status"]["observedGeneration"] == it["metadata"]["generation"]
            && ["replicas", "updatedReplicas", "readyReplicas"]
                .iter()
                .all(|count| it["status"][count] == replicas)
    })
    .await;
}

#[tokio::test]
async fn it_installs_and_upgrades_under_restricted_and_keeps_its_password_certificate_and_data() {
    let s = restricted().await;
    assert!(s.try_create(sandbox::Claim::new("x", "1Gi").pod("lax")).await.is_err(), "nothing is enforced");
    install(&s, "postgres: {storageClass: standard}").await;
    await_pods(&s, 2).await;
    s.await_ready("headroom-postgres").await;
    let kept = async || {
        json!([
            s.get("Secret", "headroom-postgres").await["data"],
            s.get("Secret", "headroom-tls").await["data"],
            s.get("ConfigMap", "headroom-ca").await["data"],
            s.uids("PersistentVolumeClaim").await,
        ])
    };
    let before = kept().await;
    assert_eq!(decoded(&before[1]["ca.crt"]), text(&before[2]["ca.crt"]));
    assert_eq!(decoded(&before[0]["password"]).len(), 32);

    // Headroom grows its own database's claim and leaves the StatefulSet alone.
    let set = s.uids("StatefulSet").await;
    let service = s.serve().await;
    let plan = service.succeeded(&service.resize("headroom-postgres", "8Gi").await).await;
    assert!(notice(&plan, "STATEFULSET_NOT_REPLACED").contains("keep-statefulset"));
    assert_eq!(s.capacity("data-headroom-postgres-0").await, 8 * GI);

    let changed = "
storageResizeMode: auto
replicas: 3
postgres: {size: 8Gi}
networkPolicy: {enabled: true, grpcFrom: [{podSelector: {}}]}
monitoring: {dashboard: true}";
    install(&s, changed).await;
    await_pods(&s, 3).await;
    assert!(
        list(&container(&s.get("Deployment", "headroom").await)["args"])
            .contains(&json!("--resize-mode=auto"))
    );
    assert_eq!(s.list("NetworkPolicy").await.len(), 2);
    assert_eq!((kept().await, s.uids("StatefulSet").await), (before.clone(), set));

    s.run("helm", &["uninstall", "headroom"]).await.ok();
    s.await_gone("StatefulSet", "headroom-postgres").await;
    install(&s, "postgres: {storageClass: standard}").await;
    let after = kept().await;
    assert_eq!((&after[0], &after[3]), (&before[0], &before[3]), "a reinstall must open the old data");

    install(&s, "tls: {extraNames: [headroom.example.com]}").await;
    assert_ne!(kept().await[1], after[1], "a new name needs a new certificate");
}

#[tokio::test]
async fn on_openshift_no_uid_or_group_is_set_and_the_pods_still_meet_restricted() {
    let s = restricted().await;
    let detected = objects(&template(&s, "", &["--api-versions=security.openshift.io/v1"]).await.ok());
    let told = render(&s, "openshift: true").await;
    for (kind, name) in [("Deployment", "headroom"), ("StatefulSet", "headroom-postgres")] {
        let pod = &find(&detected, kind, name)["spec"]["template"]["spec"];
        assert_eq!(pod, &find(&told, kind, name)["spec"]["template"]["spec"]);
        for field in ["runAsUser", "runAsGroup", "fsGroup", "privileged", "hostPath"] {
            assert!(!pod.to_string().contains(&format!("\"{field}\"")), "{name} sets {field}");
        }
        let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": pod});
        if kind == "StatefulSet" {
            pod["spec"]["volumes"].as_array_mut().unwrap().push(json!({"name": "data", "emptyDir": {}}));
        }
        s.create(pod).await;
    }

    let postgres = container(find(&told, "StatefulSet", "headroom-postgres"));
    let named =
        |items: &Value, name: &str| list(items).iter().find(|item| item["name"] == name).unwrap().clone();
    let mount = named(&postgres["volumeMounts"], "data");
    assert!(
        text(&named(&postgres["env"], "PGDATA")["value"])
            .starts_with(&format!("{}/", text(&mount["mountPath"])))
    );
}

#[tokio::test]
async fn an_unquoted_off_means_off_and_a_slip_in_the_values_is_refused() {
    let s = Scenario::new(HEADROOM).await;
    for values in ["storageResizeMode: off", "storageResizeMode: \"off\""] {
        let rendered = render(&s, values).await;
        assert!(
            list(&container(find(&rendered, "Deployment", "headroom"))["args"])
                .contains(&json!("--resize-mode=off"))
        );
    }
    for (values, named) in [
        ("storageResizeMode: on", "storageResizeMode"),
        ("storageResizeMode: mixed", "storageResizeMode"),
        ("storageResizeMode: null", "storageResizeMode"),
        ("storageResizeMod: ebs", "storageResizeMod"),
        ("prometheusUrl: 'http://user:secret@prometheus'", "prometheusUrl"),
        ("namespaces: ['a,b']", "namespaces"),
        ("access: [{role: viewer, namespaces: [], subjects: [{kind: Group, name: a}]}]", "namespaces"),
        ("tls: {source: certManager, ca: x}", "tls.issuerRef.name"),
        ("tls: {source: secret, secretName: x}", "tls.ca"),
    ] {
        let error = template(&s, values, &[]).await.failed();
        assert!(error.contains(named), "{values}: {error}");
    }
    s.run("helm", &["lint", "--strict", "--kube-version=1.34.0", CHART]).await.ok();
}

#[tokio::test]
async fn the_defaults_are_two_spread_replicas_with_a_budget_probes_tls_and_authentication() {
    let s = Scenario::new(HEADROOM).await;
    let rendered = render(&s, "").await;
    let deployment = find(&rendered, "Deployment", "headroom");
    let (spec, server) = (&deployment["spec"], container(deployment));
    assert_eq!(spec["replicas"], 2);
    let spread = &spec["template"]["spec"]["topologySpreadConstraints"][0];
    assert_eq!(
        (&spread["topologyKey"], &spread["labelSelector"]),
        (&json!("kubernetes.io/hostname"), &spec["selector"])
    );
    assert_eq!(find(&rendered, "PodDisruptionBudget", "headroom")["spec"]["selector"], spec["selector"]);
    assert_eq!(find(&rendered, "Service", "headroom")["spec"]["selector"], spec["selector"]["matchLabels"]);
    let args = server["args"].to_string();
    assert!(
        args.contains("--auth=kubernetes") && args.contains("--tls-cert") && !args.contains("--allow"),
        "{args}"
    );
}

#[tokio::test]
async fn an_own_postgres_cert_manager_irsa_and_monitoring_each_come_from_a_value() {
    let s = Scenario::new(HEADROOM).await;
    let values = "
database: {urlSecret: ours}
tls: {source: certManager, issuerRef: {name: company, kind: ClusterIssuer}, ca: the-ca}
aws: {roleArn: 'arn:aws:iam::111122223333:role/headroom'}
monitoring: {serviceMonitor: true, alerts: true, dashboard: true, labels: {release: monitoring}}
networkPolicy: {enabled: true}";
    let rendered = render(&s, values).await;
    assert!(rendered.iter().all(|object| object["kind"] != "StatefulSet" && object["kind"] != "Secret"));
    let deployment = find(&rendered, "Deployment", "headroom");
    assert_eq!(
        container(deployment)["env"][0]["valueFrom"]["secretKeyRef"],
        json!({"name": "ours", "key": "url"})
    );

    let certificate = &find(&rendered, "Certificate", "headroom")["spec"];
    assert_eq!(
        deployment["spec"]["template"]["spec"]["volumes"][1]["secret"]["secretName"],
        certificate["secretName"]
    );
    assert!(list(&certificate["dnsNames"]).contains(&json!(format!("headroom.{}.svc", s.namespace()))));
    assert_eq!(find(&rendered, "ConfigMap", "headroom-ca")["data"]["ca.crt"], "the-ca");

    let annotations = &find(&rendered, "ServiceAccount", "headroom")["metadata"]["annotations"];
    assert_eq!(annotations["eks.amazonaws.com/role-arn"], "arn:aws:iam::111122223333:role/headroom");
    let monitor = find(&rendered, "ServiceMonitor", "headroom");
    assert_eq!(monitor["metadata"]["labels"]["release"], "monitoring");
    for (key, value) in monitor["spec"]["selector"]["matchLabels"].as_object().unwrap() {
        assert_eq!(&find(&rendered, "Service", "headroom")["metadata"]["labels"][key], value);
    }
    let alerts: Value =
        serde_saphyr::from_str(&std::fs::read_to_string(format!("{CHART}/files/alerts.yaml")).unwrap())
            .unwrap();
    assert_eq!(find(&rendered, "PrometheusRule", "headroom")["spec"], alerts);
    assert_eq!(
        find(&rendered, "NetworkPolicy", "headroom")["spec"]["ingress"],
        json!([]),
        "no peers must mean nobody"
    );
}

#[tokio::test]
async fn access_lets_a_team_resize_in_its_namespace_and_reach_the_service_and_no_more() {
    let (s, team) = tokio::join!(Scenario::new(HEADROOM), Scenario::new(HEADROOM));
    let (home, theirs) = (s.namespace(), team.namespace());
    let access =
        json!({"role": "resizer", "namespaces": [theirs], "subjects": [{"kind": "Group", "name": "team"}]});
    install(&s, &json!({"replicas": 0, "database": {"urlSecret": "ours"}, "access": [access]}).to_string())
        .await;

    let may = async |namespace: &str, right: &str| {
        allowed(
            &s,
            json!({"groups": ["team"], "resourceAttributes": crate::role::attributes(namespace, right)}),
        )
        .await
    };
    for right in
        ["get services headroom", "get configmaps headroom-ca", "list pods", "create pods/portforward"]
    {
        sandbox::until(right, || may(home, right)).await;
        assert!(!may(theirs, right).await, "{right}");
    }
    sandbox::until("the role", || may(theirs, "create plans.headroom.io")).await;
    for right in [
        "create plans.headroom.io",
        "get secrets headroom-tls",
        "get configmaps headroom",
        "create pods/exec",
    ] {
        assert!(!may(home, right).await, "{right}");
    }
}
