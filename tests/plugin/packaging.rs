//! What the plugin is built from.

use std::process::Command;

use sandbox::Output;

async fn dependencies(flags: &[&str]) -> Vec<String> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["tree", "--frozen", "--package", "headroom", "--edges", "normal,build", "--prefix", "none"]);
    cargo.args(flags).current_dir(env!("CARGO_MANIFEST_DIR"));
    Output::of(cargo).await.ok().lines().filter_map(|line| Some(line.split(' ').next()?.to_owned())).collect()
}

#[tokio::test]
async fn without_the_server_feature_nothing_depends_on_aws_or_sqlx() {
    let heavy = |name: &String| name.starts_with("aws-") || name.starts_with("sqlx");
    assert!(dependencies(&[]).await.iter().any(heavy));
    assert_eq!(dependencies(&["--no-default-features"]).await.into_iter().find(heavy), None);
}
