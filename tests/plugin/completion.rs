//! Completion, as a shell asks kubectl for it.

use sandbox::Output;

use crate::{kubectl::Kubectl, with_db};

/// The choices for the last word of `line`, without their descriptions.
async fn complete(kubectl: &Kubectl<'_>, line: &str) -> String {
    let words: Vec<_> = ["__complete", "headroom"].into_iter().chain(line.split(' ')).collect();
    let printed = Output::of(kubectl.command(&words).await).await.ok();
    printed.lines().map(|line| line.split('\t').next().unwrap()).collect::<Vec<_>>().join(" ")
}

#[tokio::test]
async fn commands_flags_names_and_ids_are_completed() {
    let s = with_db().await;
    let service = s.service().args(&["--workers", "0"]).start().await;
    let id = service.resize("db", "15Gi").await.id;
    let kubectl = Kubectl::direct(&s, &service);

    for (line, expected) in [
        ("pl", "plan plans :4"),
        ("resize --dr", "--dry-run :4"),
        ("list -o ", "json name table wide yaml :4"),
        ("list --context ", "sandbox :4"),
        ("list --kubeconfig ", ":0"),
        ("list -n ", &format!("{} :4", s.namespace())),
        ("resize --yes ", "db :4"),
        ("resize -n other ", ":4"),
        ("resize pvc/", "pvc/data-db-0 pvc/data-db-1 :4"),
        ("resize sts/db 15Gi --volume ", "data :4"),
        ("resize pvc ", "data-db-0 data-db-1 :4"),
        ("describe sts ", "db :4"),
        ("resize sts db 15Gi --claim ", "data-db-0 data-db-1 :4"),
        ("cancel ", &format!("{} :4", &id[..8])),
    ] {
        assert_eq!(complete(&kubectl, line).await, expected, "{line}");
    }
    service.kill();
    assert_eq!(complete(&kubectl, "resize ").await, ":4");
}
