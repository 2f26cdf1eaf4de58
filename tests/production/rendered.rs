//! The real binary, started as the installed Deployment describes it.
//!
//! The test plays the kubelet. It changes only what a container would provide: mounts move under a
//! directory, addresses become loopback ports, and the ServiceAccount's token comes in a kubeconfig.

use std::{
    fs::{self, Permissions},
    os::unix::{
        fs::{MetadataExt, PermissionsExt},
        process::CommandExt,
    },
    path::Path,
};

use sandbox::{GI, Port, Scenario, until};
use serde_json::{Value, json};
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use tonic::Code;

use crate::{HEADROOM, callers::*, helm::*, log_lines, metrics::Http, scenario};

/// From a range that OpenShift hands out. It has no entry in /etc/passwd.
const UID: u32 = 1_000_680_000;

fn write_readable(path: &Path, contents: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, contents).unwrap();
    fs::set_permissions(path, Permissions::from_mode(0o644)).unwrap();
}

async fn mount_volumes(s: &Scenario, pod: &Value, root: &str) {
    for mount in list(&pod["containers"][0]["volumeMounts"]) {
        let volume = list(&pod["volumes"]).iter().find(|volume| volume["name"] == mount["name"]).unwrap();
        let secret = volume["secret"]["secretName"].as_str();
        let source = match secret {
            Some(name) => s.get("Secret", name).await,
            None => s.get("ConfigMap", text(&volume["configMap"]["name"])).await,
        };
        for (name, value) in source["data"].as_object().into_iter().flatten() {
            let contents = if secret.is_some() { decoded(value) } else { text(value).into() };
            write_readable(Path::new(&format!("{root}{}/{name}", text(&mount["mountPath"]))), contents);
        }
    }
}

async fn value_of(s: &Scenario, variable: &Value) -> String {
    match &variable["valueFrom"]["secretKeyRef"] {
        Value::Null => text(&variable["value"]).into(),
        from => decoded(&s.get("Secret", text(&from["name"])).await["data"][text(&from["key"])]),
    }
}

#[tokio::test]
async fn the_rendered_arguments_and_environment_resize_a_volume_under_an_arbitrary_uid() {
    let (s, team) = tokio::join!(restricted(), scenario());
    let values = json!({
        "openshift": true,
        "namespaces": [team.namespace()],
        "maxSize": "1Ti",
        "owners": "owners: []",
        "sources": "sources: []",
        "postgres": {"storageClass": "standard"},
        "access": [{"role": "resizer", "namespaces": [team.namespace()], "subjects": [{"kind": "Group", "name": "resizers"}]}],
    });
    install(&s, &values.to_string()).await;
    let pod = &s.get("Deployment", "headroom").await["spec"]["template"]["spec"];
    let server = &pod["containers"][0];

    // A Postgres with the user, database and password that the bundled one is given.
    let postgres = s.sandbox.private_postgres().await;
    let bundled = s.get("StatefulSet", "headroom-postgres").await;
    let setting = |name: &str| {
        value_of(&s, list(&container(&bundled)["env"]).iter().find(|it| it["name"] == name).unwrap())
    };
    let mut connection = PgConnection::connect(&postgres.url("postgres")).await.unwrap();
    for statement in [
        format!("CREATE DATABASE {}", setting("POSTGRES_DB").await),
        format!(
            "ALTER USER {} PASSWORD '{}'",
            setting("POSTGRES_USER").await,
            setting("POSTGRES_PASSWORD").await
        ),
    ] {
        sqlx::raw_sql(AssertSqlSafe(statement)).execute(&mut connection).await.unwrap();
    }

    let directory = sandbox::public_directory();
    let root = directory.path().to_str().unwrap();
    mount_volumes(&s, pod, root).await;
    fs::copy(HEADROOM, format!("{root}/headroom")).unwrap();
    let plane = &s.sandbox.control_plane;
    let token = s.token_for(text(&pod["serviceAccountName"])).await;
    let kubeconfig =
        fs::read(plane.kubeconfig(&plane.url(), json!({"token": token}), s.namespace())).unwrap();
    write_readable(&directory.path().join("kubeconfig"), kubeconfig);

    let (grpc, http) = (Port::reserve(), Http(Port::reserve()));
    let local = |text: &str| {
        let local = text
            .replace("0.0.0.0:50051", &grpc.to_string())
            .replace("0.0.0.0:9090", &http.0.to_string())
            .replace("headroom-postgres:5432", &postgres.port().to_string())
            .replace("/etc/headroom", &format!("{root}/etc/headroom"));
        assert!(
            !local.contains("0.0.0.0") && !local.contains("@headroom-postgres"),
            "{local} is not on loopback"
        );
        local
    };
    let mut command = s.sandbox.command(format!("{root}/headroom"));
    command.env_clear().env("HOME", "/").env("KUBECONFIG", format!("{root}/kubeconfig")).current_dir("/");
    command.args(list(&server["args"]).iter().map(|arg| local(text(arg))));
    for variable in list(&server["env"]) {
        command.env(text(&variable["name"]), local(&value_of(&s, variable).await));
    }
    // Only root can become another user. Anyone else runs it under their own UID.
    if fs::metadata(root).unwrap().uid() == 0 {
        command.uid(UID).gid(0);
    }
    let daemon = s.sandbox.spawn("headroom", command);
    let probe = async |kind: &str| http.status(text(&server[kind]["httpGet"]["path"])).await == Some(200);
    daemon.await_ready(|| probe("readinessProbe")).await.unwrap();
    assert!(probe("livenessProbe").await);

    let ca = text(&s.get("ConfigMap", "headroom-ca").await["data"]["ca.crt"]).to_owned();
    let name = format!("headroom.{}.svc", s.namespace());
    denied(
        version(&without_token(tls(&grpc, &ca, &name, None))).await,
        Code::Unauthenticated,
        "NO_CREDENTIALS",
    );
    let certificate = plane.authority.client("dba", Some("resizers"));
    let dba = without_token(tls(&grpc, &ca, &name, Some(&certificate)));
    succeeded(&dba, &accepted(&dba, resize(team.namespace(), "db", "15Gi")).await).await;
    assert_eq!((team.capacity("data-db-0").await, team.declared("db", "data").await), (15 * GI, 15 * GI));

    // grpcurl through a local port, with the published CA and a token.
    let mut grpcurl = s.command("grpcurl").await;
    grpcurl.env("TOKEN", plane.token("resizer")).args(["-cacert", &s.file("ca.crt", &ca), "-expand-headers"]);
    grpcurl.args([
        "-H",
        "authorization: Bearer ${TOKEN}",
        &grpc.to_string(),
        "headroom.v1.StorageService/ListClusters",
    ]);
    let listed = sandbox::Output::of(grpcurl).await.ok();
    assert!(listed.contains(team.namespace()) && !listed.contains("headroom-postgres"), "{listed}");

    let expiry = r#"headroom_certificate_expiry_timestamp_seconds{certificate="server"}"#;
    let next_year = (jiff::Timestamp::now().as_second() + 365 * 86_400) as f64;
    until("the certificate's expiry", || async { http.value(expiry).await > Some(next_year) }).await;
    assert!(daemon.terminate().await.success());
    let complaints: Vec<_> = log_lines(&daemon).into_iter().filter(|line| line["level"] == "ERROR").collect();
    assert!(complaints.is_empty(), "{complaints:#?}");
}
