//! A second opinion on the wire format, from an emulator of EC2 that this project did not write.

use sandbox::{GI, Port, tool};

use crate::{Aws, with_ebs};

async fn call(port: &Port, parameters: &[(&str, &str)]) -> reqwest::Result<String> {
    // Moto reads the service and the region from the signature, and does not verify it.
    let signature = "AWS4-HMAC-SHA256 Credential=sandbox/20260101/us-east-1/ec2/aws4_request, Signature=0";
    let request = reqwest::Client::builder().no_proxy().build()?.post(format!("http://{port}"));
    let form = [parameters, &[("Version", "2016-11-15")]].concat();
    request.header("authorization", signature).form(&form).send().await?.error_for_status()?.text().await
}

#[track_caller]
fn field<'a>(xml: &'a str, name: &str) -> &'a str {
    let (_, rest) = xml.split_once(&format!("<{name}>")).unwrap_or_else(|| panic!("no {name} in {xml}"));
    rest.split('<').next().unwrap()
}

#[tokio::test]
async fn a_disk_grows_and_changes_type_on_moto() {
    let s = Aws::new().await;
    let port = Port::reserve();
    let mut command = s.sandbox.command(tool("moto_server").await);
    command.args(["--host", "127.0.0.1", "--port", &port.number().to_string()]);
    command.env("MOTO_EC2_LOAD_DEFAULT_AMIS", "false").env("AWS_EC2_METADATA_DISABLED", "true");
    let moto = s.sandbox.spawn("moto", command);
    moto.await_ready(|| async { call(&port, &[("Action", "DescribeVolumes")]).await.is_ok() }).await.unwrap();
    let create = [("Action", "CreateVolume"), ("AvailabilityZone", "us-east-1a"), ("Size", "10")];
    let disk = field(&call(&port, &create).await.unwrap(), "volumeId").to_owned();
    s.with_handle("data", "ebs.csi.aws.com", &disk).await;
    let service = s.service().env("AWS_ENDPOINT_URL", format!("http://{port}")).start().await;

    service.succeeded(&service.resize("data", "15Gi").await).await;
    service.succeeded(&service.accepted(with_ebs(service.request("data", "20Gi"), "gp3", 0, 0)).await).await;

    let volume = call(&port, &[("Action", "DescribeVolumes"), ("VolumeId.1", &disk)]).await.unwrap();
    assert_eq!(["size", "volumeType", "iops"].map(|name| field(&volume, name)), ["20", "gp3", "3000"]);
    assert_eq!(s.capacity("data").await, 20 * GI);
    let records =
        call(&port, &[("Action", "DescribeVolumesModifications"), ("VolumeId.1", &disk)]).await.unwrap();
    assert_eq!(records.matches("<targetSize>").count(), 2, "{records}");
}
