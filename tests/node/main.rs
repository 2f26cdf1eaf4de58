//! The image and the chart on a real node, with a real Postgres whose disk is filling.
//!
//! It needs root and Debian: `cargo test --test node`. docs/testing.md says what is real in it.

mod csi;
mod database;
mod ebs;
mod images;
mod isolation;
mod node;
mod programs;
mod release;
mod story;
mod writer;

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use sandbox::{Class, Options, Sandbox, Scenario};

use crate::database::Database;
use crate::programs::run;
use crate::release::Release;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

#[tokio::main]
async fn main() -> Result<ExitCode> {
    if !isolation::is_inside() {
        ensure!(
            run("id", &["-u"])? == "0",
            "this test mounts filesystems and runs a kubelet, so it needs root"
        );
        programs::install().await?;
        return Ok(if isolation::reenter()?.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE });
    }
    isolation::seal()?;
    let options = Options {
        controllers: vec!["*"],
        audit: false,
        real_node: Some(isolation::NODE_IP),
        ..Options::default()
    };
    let sandbox = Sandbox::try_start(options).await?;
    let s = Arc::new(Scenario::named(&sandbox, env!("CARGO_BIN_EXE_headroom"), "shop").await);
    let outcome = tokio::spawn(test(s.clone())).await.context("an assertion failed").flatten();
    if outcome.is_err() {
        node::print_logs();
        eprintln!("{}", s.run("kubectl", &["get", "pods,pvc,events", "--all-namespaces"]).await.stdout);
    }
    outcome.map(|()| ExitCode::SUCCESS)
}

async fn step<T>(name: &str, work: impl Future<Output = Result<T>>) -> Result<T> {
    let started = Instant::now();
    let result = work.await.with_context(|| name.to_owned())?;
    println!("ok, {:.0?}: {name}", started.elapsed());
    Ok(result)
}

async fn test(s: Arc<Scenario>) -> Result<()> {
    let s = &*s;
    node::start_registry().await?;
    images::prepare()?;
    csi::serve(s, csi::DRIVER).await?;
    step("the node is ready", node::start(s)).await?;
    let class = Class::new("loop").annotation("storageclass.kubernetes.io/is-default-class", "true");
    s.class(class.disks(Arc::new(csi::Images))).await;
    step("a class that forbids expansion grows", ebs::a_class_that_forbids_expansion_grows(&s.sandbox))
        .await?;

    step("the image is built and pushed", release::build_image(s)).await?;
    let before = story::rules_and_roles(s).await;
    let headroom = &step("the chart is installed", Release::install(s)).await?;
    let orders = &step("a database is installed", Database::install(s, "orders", "1Gi")).await?;
    step("a policy grows it under load", story::a_policy_grows_a_busy_database(s, headroom, orders)).await?;
    step("the plugin rescues a full database", story::the_plugin_rescues_a_full_database(s, headroom))
        .await?;
    step("upgrades do no harm", story::upgrades_do_no_harm(s, headroom, orders)).await?;
    step("Headroom grows its own database", story::headroom_grows_its_own_database(s, headroom)).await?;
    step("an uninstall blocks nobody", story::an_uninstall_blocks_nobody(s, orders, &before)).await?;
    step("the chart runs with its defaults", release::install_plainly(s)).await?;
    step("the chart runs as Argo CD renders it", release::apply_rendered(s)).await
}
