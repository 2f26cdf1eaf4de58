use serde_json::json;

use super::*;
use crate::resize::{objects::Instead, size::Size};

const VALKEY: &str = r#"owners:
  - group: cache.example.com
    kind: Valkey
    procedure: claims-then-resource
    labels:
      cache.example.com/cluster: "{name}"
    volumes:
      - name: data
        size: [spec.disk]
"#;

fn labels(pairs: &[(&str, &str)]) -> Labels {
    pairs.iter().copied().collect()
}

/// The kind and name of the resource that an object with these labels and references belongs to.
fn home(owners: &Owners, pairs: &[(&str, &str)], references: &[OwnerRef]) -> Option<String> {
    let found = owners.recognise(&[&labels(pairs)], references)?;
    Some(format!("{}/{}", found.definition.kind, found.name.unwrap_or_default()))
}

#[test]
fn a_mistake_is_reported_with_its_line_and_its_cause() {
    let second_volume = "[spec.disk]\n      - {name: log, size: [spec.log]}";
    let mistakes = [
        ("kind: Valkey", "kind: [Valkey", 3, ""),
        ("kind: Valkey", "kind:", 3, "null is not allowed"),
        ("procedure:", "proceedure:", 4, "unknown field `proceedure`"),
        ("claims-then-resource", "claims-first", 4, "claims-then-resource"),
        ("    kind: Valkey\n", "", 6, "missing field `kind`"),
        ("kind: Valkey", "kind: Valkey\n    kind: Redis", 4, "duplicate"),
        ("example.com\n", "example.com/v1\n", 2, "leave out the version"),
        ("kind: Valkey", "kind: valkeys.cache", 2, "not a kind"),
        ("claims-then-resource", "pause-and-replace", 2, "need each other"),
        (
            "    labels:",
            "    requires: a-smaller-claim\n    labels:",
            2,
            "only to the procedure resource-only",
        ),
        ("    labels:", "    cannot_pause: true\n    labels:", 2, "need each other"),
        ("claims-then-resource", "claims-only\n    statefulsets: kept", 2, "apply only to"),
        ("claims-then-resource", "resource-only\n    annotates_pods: true", 2, "applies only to"),
        ("    labels:", "    supersedes: [Redis]\n    labels:", 2, "not a kind such as"),
        ("    labels:", "    exceptions: [{then: refuse}]\n    labels:", 2, "needs because"),
        ("    labels:", "    exceptions: [{then: stop}]\n    labels:", 5, "refuse-raising"),
        ("    labels:", "    busy_while: [{is: true}]\n    labels:", 5, "exactly one of"),
        ("    labels:", "    busy_while: [{field: a, is: [b]}]\n    labels:", 5, "must be a string"),
        (
            "    labels:",
            "    pause: {field: spec.a, label: b, value: true}\n    labels:",
            5,
            "exactly one of",
        ),
        ("    labels:", "    pause: {label: a b, value: true}\n    labels:", 5, "no label or annotation"),
        (
            "    labels:",
            "    marked_by: [app = valkey]\n    labels:",
            2,
            "\"app \" cannot be part of a label",
        ),
        ("\"{name}\"", "valkey", 2, "must hold {name}"),
        ("\"{name}\"", "\"{cluster}\"", 2, "no other variable"),
        ("\"{name}\"", "\"{name\"", 6, "does not open a {variable}"),
        ("\"{name}\"", "\"{name} \"", 6, "no Kubernetes name or label"),
        ("\"{name}\"", "{name}", 6, ""),
        ("spec.disk", ".spec.disk", 9, "not a path"),
        ("[spec.disk]", "[\"spec.disks[0].size\"]", 9, "not a path"),
        ("[spec.disk]", "[]", 8, "at least one path"),
        ("[spec.disk]", "[spec.disk]\n        default_size: 8GB", 8, "not a Kubernetes quantity"),
        ("[spec.disk]", "[\"spec.disks[id={id}].size\"]", 8, "must hold {id}"),
        ("name: data", "name: \"{disk}\"", 8, "{disk}"),
        ("[spec.disk]", second_volume, 8, "claims or labels"),
        (
            "[spec.disk]",
            "[spec.disk]\n        claims: a\n      - {name: data, size: [b], claims: b}",
            11,
            "same name",
        ),
    ];
    let mut wrong = Vec::new();
    for (right, mistake, line, cause) in mistakes {
        let error = Owners::load(Some(&VALKEY.replacen(right, mistake, 1))).expect_err(mistake);
        let first = error.lines().next().unwrap();
        let has_line = [' ', ':', ','].iter().any(|end| first.contains(&format!("line {line}{end}")));
        if !has_line || !first.contains(cause) {
            wrong.push(format!("{mistake:?}: {first}"));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_cause_that_cannot_be_seen_is_named() {
    let pasted = Owners::load(Some(&VALKEY.replace("kind: ", "kind:\u{a0}"))).unwrap_err();
    assert!(pasted.contains("line 3 has a no-break space"), "{pasted}");
    assert!(Owners::load(Some("# none yet\n\n")).unwrap_err().contains("the file is empty"));
    Owners::load(Some("owners: []")).unwrap();
}

#[test]
fn a_file_from_windows_reads_the_same() {
    let owners = Owners::load(Some(&format!("\u{feff}{}", VALKEY.replace('\n', "\r\n")))).unwrap();
    assert_eq!(home(&owners, &[("cache.example.com/cluster", "a")], &[]).unwrap(), "Valkey/a");
}

#[test]
fn a_kind_cannot_be_defined_twice_in_any_letter_case() {
    let again = VALKEY.replace("owners:\n", "").replace("Valkey", "valkey");
    let error = Owners::load(Some(&format!("{VALKEY}{again}"))).unwrap_err();
    assert_eq!(error, "line 10: owner \"valkey\": it is defined twice");
}

#[test]
fn the_built_in_owners_pass_as_a_file_and_take_their_own_places() {
    let (built_in, from_file) = (Owners::load(None), Owners::load(Some(include_str!("builtin.yaml"))));
    assert_eq!(format!("{:?}", from_file.unwrap()), format!("{:?}", built_in.unwrap()));
}

#[test]
fn the_example_in_the_manual_loads() {
    let manual = include_str!("../../../docs/operators.md");
    let example = manual.split("```").find_map(|block| block.strip_prefix("yaml\n")).unwrap();
    let owners = Owners::load(Some(example)).unwrap();
    assert_eq!(home(&owners, &[("cache.example.com/cluster", "a")], &[]).unwrap(), "Valkey/a");
}

#[test]
fn a_file_replaces_a_built_in_owner_and_keeps_the_spelling_of_its_kind() {
    let file = VALKEY.replacen("cache.example.com", "acid.zalan.do", 1).replace("Valkey", "PostgreSQL");
    let owners = Owners::load(Some(&file)).unwrap();
    assert_eq!(owners.iter().count(), Owners::load(None).unwrap().iter().count());
    assert_eq!(home(&owners, &[("cache.example.com/cluster", "a")], &[]).unwrap(), "postgresql/a");
}

#[test]
fn labels_come_before_references_and_references_before_marks() {
    let owners = Owners::load(Some(VALKEY)).unwrap();
    let (group, kind, name) = ("cache.example.com".into(), "Valkey".into(), "b".into());
    let reference = [OwnerRef { group, kind, name, uid: String::new(), controller: false }];
    let spilo = ("application", "spilo");
    assert_eq!(home(&owners, &[spilo, ("cluster-name", "a")], &reference).unwrap(), "postgresql/a");
    assert_eq!(home(&owners, &[spilo], &reference).unwrap(), "Valkey/b");
    assert_eq!(home(&owners, &[spilo], &[]).unwrap(), "postgresql/");
    assert_eq!(home(&owners, &[("application", "shop"), ("cluster-name", "a")], &[]), None);
    assert_eq!(home(&owners, &[("alertmanager", "a"), ("app.kubernetes.io/instance", "b")], &[]), None);
}

#[test]
fn the_plain_statefulsets_of_helm_charts_are_no_operators() {
    let owners = Owners::load(None).unwrap();
    for chart in
        ["mariadb", "redis", "mongodb", "minio", "opensearch", "clickhouse", "kafka", "loki", "vmstorage"]
    {
        let marks = [("app.kubernetes.io/name", chart), ("app.kubernetes.io/instance", "a"), ("app", "a")];
        assert_eq!(home(&owners, &marks, &[]), None, "{chart}");
    }
}

/// What applies to each volume of a built-in owner's resource.
fn exceptions(kind: &str, resource: &Value) -> Vec<Option<Instead>> {
    let owners = Owners::load(None).unwrap();
    let (_, definition) = owners.iter().find(|(_, it)| it.kind == kind).unwrap();
    let slots = definition.read(Meta::default(), resource).slots;
    slots.into_iter().map(|slot| slot.terms.exception.map(|it| it.then)).collect()
}

#[test]
fn clickhouse_is_judged_by_each_templates_own_provisioner() {
    use Instead::*;
    let template = |name, provisioner: Option<&str>| json!({"name": name, "provisioner": provisioner, "spec": {"resources": {"requests": {"storage": "1Gi"}}}});
    let templates =
        [template("a", Some("Operator")), template("b", Some("StatefulSet")), template("c", None)];
    let cleanup = |pvc| json!({"cleanup": {"reconcileFailedObjects": {"pvc": pvc}}});
    let (grown, refused) = (Some(ClaimsOnly), Some(Refuse));
    for (mut resource, expected) in [
        (json!({}), [None, grown, grown]),
        (
            json!({"spec": {"defaults": {"storageManagement": {"provisioner": "Operator"}}}}),
            [None, grown, None],
        ),
        (json!({"spec": {"restart": "RollingUpdate"}}), [grown; 3]),
        (json!({"spec": {"reconcile": cleanup("Delete")}}), [None, refused, refused]),
        (
            json!({"spec": {"reconcile": cleanup("Retain"), "reconciling": cleanup("Delete")}}),
            [None, refused, refused],
        ),
        (json!({"spec": {"useTemplates": []}}), [None, grown, grown]),
        (json!({"spec": {"useTemplates": [{"name": "x"}]}}), [None, refused, refused]),
        (json!({"status": {"usedTemplates": [{"name": "x"}]}}), [None, refused, refused]),
        (
            json!({"spec": {"useTemplates": [{"name": "x"}], "reconcile": cleanup("Retain")}}),
            [None, grown, grown],
        ),
    ] {
        resource["spec"]["templates"] = json!({"volumeClaimTemplates": templates});
        assert_eq!(exceptions("ClickHouseInstallation", &resource), expected, "{resource}");
    }
}

#[test]
fn perconas_newer_switches_overrule_the_older_ones() {
    use Instead::*;
    let volume = json!({"persistentVolumeClaim": {"resources": {"requests": {"storage": "1Gi"}}}});
    for (mut spec, expected) in [
        (json!({}), Some(Refuse)),
        (json!({"enableVolumeExpansion": true}), None),
        (json!({"enableVolumeExpansion": true, "storageScaling": {}}), Some(Refuse)),
        (json!({"enableExternalVolumeAutoscaling": true}), Some(ClaimsOnly)),
        (
            json!({"enableExternalVolumeAutoscaling": true, "storageScaling": {"enableVolumeScaling": true}}),
            None,
        ),
        (json!({"storageScaling": {"enableExternalAutoscaling": true}}), Some(ClaimsOnly)),
    ] {
        spec["replsets"] = json!([{"name": "rs0", "volumeSpec": volume}]);
        assert_eq!(exceptions("PerconaServerMongoDB", &json!({"spec": spec})), [expected], "{spec}");
    }
}

#[test]
fn zookeeper_is_no_volume_once_kafka_runs_on_kraft() {
    let kafka = |kraft: &str| {
        let spec = json!({"zookeeper": {"storage": {"size": "10Gi"}}});
        exceptions(
            "Kafka",
            &json!({"metadata": {"name": "db", "annotations": {"strimzi.io/kraft": kraft}}, "spec": spec}),
        )
    };
    assert_eq!((kafka("migration").len(), kafka("enabled").len()), (1, 0));
}

#[test]
fn a_resource_of_an_unexpected_shape_declares_nothing() {
    let owners = Owners::load(None).unwrap();
    let odd = [json!(null), json!([1, {}]), json!("text"), json!({"size": null, "volumes": {"id": 1}})];
    for (_, definition) in owners.iter() {
        for value in &odd {
            let spec = json!({"volume": value, "storage": value, "tablespaces": value, "nodeSets": value});
            let read = definition.read(Meta::default(), &json!({"spec": spec, "status": {"nodeIds": value}}));
            let declared = Vec::from_iter(read.slots.iter().map(|slot| slot.declared));
            let default = (definition.kind == "AWX").then(|| Size::from_quantity("8Gi"));
            assert_eq!((declared, read.ordinals), (Vec::from_iter(default), None));
        }
    }
}
