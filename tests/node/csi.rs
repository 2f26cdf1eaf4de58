//! A CSI driver whose disks are image files on loop devices. The kubelet calls its node half over gRPC,
//! and the sandbox's provisioner and resizer call the other directly.
//!
//! The messages hold only the fields of the CSI and kubelet registration protocols that it uses.

use std::convert::Infallible;
use std::fs::{self, File};

use anyhow::Result;
use hyper::body::Incoming;
use hyper::server::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use sandbox::{Disk, Disks, Growth, Kubernetes};
use serde_json::{Value, json};
use tokio::net::UnixListener;
use tonic::Status;
use tonic::body::Body;
use tonic_prost::ProstCodec;

use crate::node::NODE;
use crate::programs::run;

pub const DRIVER: &str = "disk.csi.example.com";
/// The same driver, for the disks of the stand-in for EC2.
pub const EBS_DRIVER: &str = "ebs.csi.aws.com";
const REGISTRY: &str = "/var/lib/kubelet/plugins_registry";
const GET_VOLUME_STATS: i32 = 2;
const EXPAND_VOLUME: i32 = 3;

fn image(disk: &str) -> String {
    format!("/var/lib/{disk}.img")
}

pub fn make_disk(disk: &str, bytes: i64) -> Result<()> {
    File::create(image(disk))?.set_len(bytes.try_into()?)?;
    run("mkfs.xfs", &["-q", &image(disk)]).map(drop)
}

pub fn grow_disk(disk: &str, bytes: i64) -> Result<()> {
    Ok(File::options().write(true).open(image(disk))?.set_len(bytes.try_into()?)?)
}

pub struct Images;

impl Disks for Images {
    fn create(&self, _claim: &Value, bytes: i64) -> Disk {
        let handle = uuid::Uuid::new_v4().to_string();
        make_disk(&handle, bytes).expect("making a disk");
        Disk { handle, bytes }
    }

    fn grow(&self, handle: &str, bytes: i64) -> Growth {
        grow_disk(handle, bytes)
            .map_or_else(|error| Growth::Error(error.to_string()), |()| Growth::Done(bytes))
    }
}

pub async fn serve(kubernetes: &Kubernetes, driver: &'static str) -> Result<()> {
    let spec = json!({"attachRequired": false, "fsGroupPolicy": "File"});
    kubernetes
        .create(json!({"apiVersion": "storage.k8s.io/v1", "kind": "CSIDriver", "metadata": {"name": driver}, "spec": spec}))
        .await;
    fs::create_dir_all(REGISTRY)?;
    // The kubelet sends the escaped path as the HTTP/2 authority, which is valid only before an `@`.
    let listener = UnixListener::bind(format!("{REGISTRY}/{driver}@localhost"))?;
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let service = hyper::service::service_fn(move |request| route(driver, request));
            tokio::spawn(
                http2::Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(stream), service),
            );
        }
    });
    Ok(())
}

async fn route(driver: &str, request: http::Request<Incoming>) -> Result<http::Response<Body>, Infallible> {
    Ok(match request.uri().path() {
        "/pluginregistration.Registration/GetInfo" => unary(request, |()| Ok(plugin_info(driver))).await,
        "/pluginregistration.Registration/NotifyRegistrationStatus" => unary(request, |()| Ok(())).await,
        "/csi.v1.Node/NodeGetInfo" => unary(request, |()| Ok(NodeInfo { node_id: NODE.into() })).await,
        "/csi.v1.Node/NodeGetCapabilities" => unary(request, capabilities).await,
        "/csi.v1.Node/NodePublishVolume" => unary(request, publish).await,
        "/csi.v1.Node/NodeUnpublishVolume" => unary(request, unpublish).await,
        "/csi.v1.Node/NodeExpandVolume" => unary(request, expand).await,
        "/csi.v1.Node/NodeGetVolumeStats" => unary(request, stats).await,
        other => Status::unimplemented(other).into_http(),
    })
}

async fn unary<In, Out>(
    request: http::Request<Incoming>,
    handle: impl Fn(In) -> Result<Out>,
) -> http::Response<Body>
where
    In: Message + Default + 'static,
    Out: Message + 'static,
{
    let service = tower::service_fn(|request: tonic::Request<In>| {
        let outcome = handle(request.into_inner()).map_err(|error| Status::internal(format!("{error:#}")));
        std::future::ready(outcome.map(tonic::Response::new))
    });
    tonic::server::Grpc::new(ProstCodec::default()).unary(service, request).await
}

fn plugin_info(driver: &str) -> PluginInfo {
    PluginInfo { kind: "CSIPlugin".into(), name: driver.into(), versions: vec!["1.0.0".into()] }
}

fn capabilities((): ()) -> Result<Capabilities> {
    Ok(Capabilities {
        list: [GET_VOLUME_STATS, EXPAND_VOLUME].map(|kind| Capability { rpc: Some(Rpc { kind }) }).into(),
    })
}

fn publish(Publish { volume_id, target_path }: Publish) -> Result<()> {
    fs::create_dir_all(&target_path)?;
    if device(&target_path).is_err() {
        // A loop device that mount sets up is freed with the mount.
        run("mount", &["-t", "xfs", "-o", "loop", &image(&volume_id), &target_path])?;
    }
    Ok(())
}

fn unpublish(Mounted { volume_path }: Mounted) -> Result<()> {
    if device(&volume_path).is_ok() {
        run("umount", &[&volume_path])?;
        fs::remove_dir(&volume_path)?;
    }
    Ok(())
}

fn stats(Mounted { volume_path }: Mounted) -> Result<Stats> {
    let table = run("df", &["--block-size=1", "--output=avail,size,used,iavail,itotal,iused", &volume_path])?;
    let figures: Vec<i64> = table.split_whitespace().filter_map(|word| word.parse().ok()).collect();
    // Bytes are the unit 1, and inodes 2.
    let usage = figures.chunks_exact(3).zip(1..).map(|(it, unit)| Usage {
        available: it[0],
        total: it[1],
        used: it[2],
        unit,
    });
    Ok(Stats { usage: usage.collect() })
}

fn expand(Mounted { volume_path }: Mounted) -> Result<()> {
    run("losetup", &["--set-capacity", &device(&volume_path)?])?;
    run("xfs_growfs", &["-d", &volume_path]).map(drop)
}

fn device(mount_point: &str) -> Result<String> {
    run("findmnt", &["--noheadings", "--output", "SOURCE", "--mountpoint", mount_point])
}

#[derive(Message)]
struct PluginInfo {
    #[prost(string, tag = "1")]
    kind: String,
    #[prost(string, tag = "2")]
    name: String,
    #[prost(string, repeated, tag = "4")]
    versions: Vec<String>,
}

#[derive(Message)]
struct NodeInfo {
    #[prost(string, tag = "1")]
    node_id: String,
}

#[derive(Message)]
struct Capabilities {
    #[prost(message, repeated, tag = "1")]
    list: Vec<Capability>,
}

#[derive(Message)]
struct Capability {
    #[prost(message, optional, tag = "1")]
    rpc: Option<Rpc>,
}

#[derive(Message)]
struct Rpc {
    #[prost(int32, tag = "1")]
    kind: i32,
}

#[derive(Message)]
struct Publish {
    #[prost(string, tag = "1")]
    volume_id: String,
    #[prost(string, tag = "4")]
    target_path: String,
}

#[derive(Message)]
struct Mounted {
    #[prost(string, tag = "2")]
    volume_path: String,
}

#[derive(Message)]
struct Stats {
    #[prost(message, repeated, tag = "1")]
    usage: Vec<Usage>,
}

#[derive(Message)]
struct Usage {
    #[prost(int64, tag = "1")]
    available: i64,
    #[prost(int64, tag = "2")]
    total: i64,
    #[prost(int64, tag = "3")]
    used: i64,
    #[prost(int32, tag = "4")]
    unit: i32,
}
