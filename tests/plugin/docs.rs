//! The commands in the manual's other pages, run as they are printed.

use sandbox::{
    Authority, GI, Scenario, StatefulSet,
    ec2::{Ec2, disk_of},
    operators::Operator,
};
use serde_json::{Value, json};

use crate::{
    HEADROOM,
    connecting::{grant, secured_with},
    kubectl::Kubectl,
};

const PLUGIN: &str = include_str!("../../docs/plugin.md");
const SECURITY: &str = include_str!("../../docs/security.md");

/// The first block of shell commands in `page` that contains `text`.
pub fn block(page: &'static str, text: &str) -> &'static str {
    let mut blocks = page.split("```sh").skip(1).filter_map(|rest| rest.split("```").next());
    blocks.find(|block| block.contains(text)).unwrap_or_else(|| panic!("no block has {text}"))
}

/// Answers yes where the script would ask.
fn confirmed(script: &str) -> String {
    script.replace("kubectl headroom resize", "kubectl headroom resize --yes")
}

fn orders_db() -> StatefulSet {
    StatefulSet::new("orders-db").replicas(2).parallel().volume("pgdata", "100Gi")
}

#[tokio::test]
async fn the_examples_of_the_plugin_and_the_api_work() {
    let s = Scenario::new(HEADROOM).await;
    s.statefulset(orders_db()).await;
    let service = s.serve().await;
    let kubectl = Kubectl::direct(&s, &service).env("CI_PIPELINE_ID", "7");
    let here = |script: &str| {
        confirmed(script).replace("localhost:50051", &service.port.to_string()).replace("shop", s.namespace())
    };

    let api = kubectl.sh(&here(block(include_str!("../../docs/api.md"), "grpcurl"))).await.ok();
    assert!(api.contains("rpc ResizeVolume") && api.contains("\"targetSize\": \"150Gi\""), "{api}");
    let mut first_steps = block(include_str!("../../README.md"), "kubectl headroom list").lines();
    let listing = first_steps.find(|line| line.starts_with("kubectl headroom list")).unwrap();
    assert!(kubectl.sh(&here(listing)).await.ok().contains("orders-db"));

    let help = kubectl.run("--help").await.ok();
    let examples: Vec<_> = help.lines().filter(|line| line.starts_with("  kubectl headroom")).collect();
    kubectl.sh(&here(&examples.join("\n"))).await.ok();
    assert_eq!(s.capacity("pgdata-orders-db-1").await, 188 * GI);

    kubectl.sh(&here(block(PLUGIN, "describe"))).await.ok();
    for _ in 0..2 {
        kubectl.sh(&here(block(PLUGIN, "--request-id"))).await.ok();
        assert_eq!(s.requested("pgdata-orders-db-0").await, 282 * GI);
    }
    kubectl.sh(&here(block(PLUGIN, "--claim "))).await.ok();
    let sizes = [s.requested("pgdata-orders-db-0").await, s.capacity("pgdata-orders-db-1").await];
    assert_eq!(sizes, [282 * GI, 302 * GI]);
}

#[tokio::test]
async fn the_examples_for_ebs_work() {
    let (s, ec2) = (Scenario::new(HEADROOM).await, Ec2::start().unwrap());
    let class = s.class(ec2.class("old", "gp2")).await;
    s.statefulset(
        StatefulSet::new("orders-db").template(sandbox::Claim::new("pgdata", "2000Gi").class(&class)),
    )
    .await;
    let service = ec2.service(&s).start().await;
    let mut lines = block(include_str!("../../docs/ebs.md"), "--ebs-type").trim().lines();
    let (kubectl, disk) = (Kubectl::direct(&s, &service), disk_of(&s, "pgdata-orders-db-0").await);

    kubectl.sh(&confirmed(lines.next().unwrap())).await.ok();
    let shape = ec2.shape(&disk);
    assert_eq!((shape.volume_type.as_str(), shape.gib), ("gp3", 2100));
    let second = kubectl.sh(&format!("{} --no-wait", confirmed(lines.next().unwrap()))).await.ok();
    assert!(second.contains("to 6000 IOPS, 500 MiB/s") && second.contains("accepted"), "{second}");
}

#[tokio::test]
async fn the_examples_for_operators_work() {
    let s = Scenario::new(HEADROOM).await;
    let wal = json!({"spec": {"walStorage": {"size": "10Gi"}}});
    let (orders, ledger) = tokio::join!(
        s.operated(Operator::Zalando.cluster("orders-db").size("100Gi")),
        s.operated(Operator::CloudNativePg.cluster("ledger").with(wal)),
    );
    let service = s.serve().await;
    let script = block(include_str!("../../docs/operators.md"), "resize orders-db");
    Kubectl::direct(&s, &service).sh(&confirmed(script)).await.ok();
    assert_eq!(orders.declared().await, 150 * GI);
    assert_eq!(ledger.resource().await["spec"]["walStorage"]["size"], "40Gi");
}

#[tokio::test]
async fn the_commands_within_sentences_about_deploying_and_alerts_work() {
    let s = Scenario::new(HEADROOM).await;
    s.statefulset(StatefulSet::new("headroom-postgres").volume("data", "5Gi")).await;
    let service = s.serve().await;
    let pages = [include_str!("../../docs/deploy.md"), include_str!("../../docs/observability.md")];
    let spans = pages.into_iter().flat_map(|page| page.split('`'));
    for command in spans.filter(|span| span.starts_with("kubectl headroom ")) {
        Kubectl::direct(&s, &service)
            .sh(&confirmed(command).replace("headroom-system", s.namespace()))
            .await
            .ok();
    }
    assert_eq!(s.capacity("data-headroom-postgres-0").await, 10 * GI);
}

#[tokio::test]
async fn can_i_answers_for_each_role_as_the_service_does() {
    let s = Scenario::new(HEADROOM).await;
    grant(&s, &[("resizer", "resizers"), ("viewer", "viewers")]).await;
    let recipe = block(SECURITY, "auth can-i");
    for (user, namespace, answer) in [
        ("resizer", s.namespace(), "yes\n"),
        ("resizer", "default", "no\n"),
        ("viewer", s.namespace(), "no\n"),
        ("stranger", s.namespace(), "no\n"),
    ] {
        let kubectl = Kubectl::forwarding(&s).signed_in(user, "default");
        assert_eq!(kubectl.sh(&recipe.replace("payments", namespace)).await.stdout, answer, "{user}");
    }
}

#[tokio::test]
async fn a_token_for_headrooms_audience_is_made_and_used() {
    let s = Scenario::new(HEADROOM).await;
    s.create(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "resize-bot"}})).await;
    let _service = secured_with(&s, &Authority::new("headroom"), &["--token-audience", "headroom"]).await;
    grant(&s, &[("viewer", &format!("system:serviceaccounts:{}", s.namespace()))]).await;
    let kubectl = Kubectl::forwarding(&s);
    assert!(kubectl.run("list").await.failed().contains("BAD_CREDENTIALS"));
    kubectl.sh(&block(SECURITY, "--audience").replace("payments", s.namespace())).await.ok();
}

/// IAM itself cannot be asked here, so this matches the policy's patterns against each partition's ARN.
#[test]
fn the_iam_policy_covers_volumes_in_every_partition_and_nothing_else() {
    let policy: Value = serde_json::from_str(include_str!("../../deploy/iam-policy.json")).unwrap();
    let statements = policy["Statement"].as_array().unwrap();
    let modifying: Vec<_> = statements.iter().filter(|it| it["Action"] == "ec2:ModifyVolume").collect();
    assert_eq!(modifying.len(), 2);
    for statement in modifying {
        let pattern = statement["Resource"].as_str().unwrap();
        let covers = |arn: &str| {
            let part = |(pattern, part): (&str, &str)| {
                pattern.strip_suffix('*').map_or(pattern == part, |start| part.starts_with(start))
            };
            pattern.split(':').count() == 6 && pattern.split(':').zip(arn.split(':')).all(part)
        };
        for (partition, region) in
            [("aws", "eu-west-1"), ("aws-us-gov", "us-gov-west-1"), ("aws-cn", "cn-north-1")]
        {
            assert!(
                covers(&format!("arn:{partition}:ec2:{region}:111122223333:volume/vol-0a")),
                "{partition}"
            );
            assert!(!covers(&format!("arn:{partition}:ec2:{region}:111122223333:instance/i-0a")));
        }
    }
}
