//! Headroom as its administrator and its callers meet it: a Helm release, and the plugin.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use sandbox::{CHART, Kubernetes, Output, Scenario, eventually, tool, until};
use serde_json::{Value, json};

use crate::images::{self, REGISTRY};
use crate::{ROOT, node};

pub const NAMESPACE: &str = "headroom-system";
/// As OpenShift gives one: high, and in no image's `/etc/passwd`.
const UID: i64 = 1_000_680_000;

pub struct Release<'a> {
    s: &'a Scenario,
    /// In Headroom's own namespace.
    pub own: Kubernetes,
    /// The kubeconfig of someone with the role `resizer` in the scenario's namespace, and no other right.
    resizer: PathBuf,
}

/// Runs the README's one command that begins so, in the checkout and with the test's registry.
async fn from_readme(s: &Scenario, beginning: &str, more: &str) -> Result<()> {
    let readme = std::fs::read_to_string(format!("{ROOT}/README.md"))?.replace("\\\n", "");
    let line = readme.lines().find(|line| line.starts_with(beginning));
    let line = line.with_context(|| format!("the README has no {beginning}"))?;
    let helm = tool("helm").await.with_file_name("");
    let mut shell = s.command("/bin/sh").await;
    shell.args(["-c", &format!("{line} {more}")]).current_dir(ROOT).env("REGISTRY", REGISTRY);
    shell.env("PATH", format!("{}:{}:/usr/bin:/bin", images::BIN, helm.display()));
    // A build takes longer than the sandbox waits.
    tokio::task::spawn_blocking(move || crate::programs::output(&mut shell)).await?.map(drop)
}

pub async fn build_image(s: &Scenario) -> Result<()> {
    from_readme(s, "docker build", "").await?;
    from_readme(s, "docker push", "").await
}

/// The README's install where nothing chooses a UID, then its plugin's first command, and an uninstall.
pub async fn install_plainly(s: &Scenario) -> Result<()> {
    from_readme(
        s,
        "helm install",
        &format!("--set postgres.image={},extraArgs={{--kubelet-interval=2s}}", images::POSTGRES),
    )
    .await?;
    await_clean_bill(s).await;
    s.run("helm", &["uninstall", "headroom", "-n", NAMESPACE, "--wait"]).await.ok();
    s.delete("Namespace", NAMESPACE).await;
    s.await_gone("Namespace", NAMESPACE).await;
    Ok(())
}

/// `helm template` cannot keep a password or a key, so a Job makes them.
pub async fn apply_rendered(s: &Scenario) -> Result<()> {
    let values = format!(
        "image.repository={REGISTRY}/headroom,postgres.image={},webhook.enabled=true,kubeletStats.enabled=true,\
         extraArgs={{--kubelet-interval=2s}}",
        images::POSTGRES
    );
    let manifests =
        s.run("helm", &["template", "headroom", CHART, "-n", NAMESPACE, "--set", &values]).await.ok();
    s.run("kubectl", &["create", "namespace", NAMESPACE]).await.ok();
    // The definitions of the policies are still Helm's. Argo CD forces its applies too.
    s.run(
        "kubectl",
        &["apply", "--server-side", "--force-conflicts", "-f", &s.file("rendered.yaml", manifests)],
    )
    .await
    .ok();
    let own = s.in_namespace(NAMESPACE);
    own.await_object("Deployment", "headroom", |it| it["status"]["readyReplicas"] == 2).await;
    await_clean_bill(s).await;
    Ok(())
}

/// Until `kubectl headroom doctor` misses no right and no figure.
async fn await_clean_bill(s: &Scenario) {
    until("the doctor to find nothing", || async {
        let report = Output::of(plugin(s, &["doctor", "-n", NAMESPACE]).await).await;
        report.code == Some(0) && report.stdout.contains("Examined 1 volume")
    })
    .await;
}

async fn plugin(s: &Scenario, arguments: &[&str]) -> Command {
    let mut kubectl = s.command("kubectl").await;
    kubectl.env("PATH", Path::new(env!("CARGO_BIN_EXE_kubectl-headroom")).with_file_name(""));
    kubectl.arg("headroom").args(arguments);
    kubectl
}

impl<'a> Release<'a> {
    pub async fn install(s: &'a Scenario) -> Result<Self> {
        restrict_as_openshift_does(s).await;
        let access = json!({"role": "resizer", "namespaces": [s.namespace()], "subjects": [{"kind": "Group", "name": "resizers"}]});
        let values = json!({
            "openshift": true,
            "postgres": {"image": images::POSTGRES, "size": "1Gi"},
            "access": [access],
            "extraArgs": ["--kubelet-interval=2s", "--growth-interval=2s"],
        });
        let values = s.file("values.json", values.to_string());
        from_readme(s, "helm install", &format!("--values {values}")).await?;

        let plane = &s.sandbox.control_plane;
        let resizer = plane.kubeconfig(&plane.url(), json!({"token": plane.token("resizer")}), s.namespace());
        let this = Self { s, own: s.in_namespace(NAMESPACE), resizer };
        let pods = this.own.list("Pod").await;
        assert_eq!((pods.len(), this.servers().await.len()), (3, 2));
        for pod in pods {
            let container = &pod["status"]["containerStatuses"][0];
            assert_eq!(pod["spec"]["securityContext"]["runAsUser"], UID);
            assert!(container["ready"] == true, "{container:#}");
        }
        Ok(this)
    }

    pub async fn servers(&self) -> Vec<Value> {
        let mut pods = self.own.list("Pod").await;
        pods.retain(|pod| pod["metadata"]["labels"]["app.kubernetes.io/component"] == "server");
        pods
    }

    /// Kills a replica with SIGKILL, and deletes its pod.
    pub async fn kill(&self, pod: &Value) -> Result<()> {
        node::kill(pod["status"]["containerStatuses"][0]["containerID"].as_str().unwrap_or_default())?;
        self.own.delete("Pod", pod["metadata"]["name"].as_str().unwrap_or_default()).await;
        Ok(())
    }

    /// Replaces every replica, and waits until the old ones have gone.
    pub async fn upgrade(&self) -> Result<()> {
        let (old, image) = (self.servers().await, format!("{REGISTRY}/headroom"));
        images::docker(&[
            "push",
            &format!("{image}:{}", env!("CARGO_PKG_VERSION")),
            &format!("{image}:next"),
        ])?;
        let upgrade = [
            "upgrade",
            "headroom",
            CHART,
            "-n",
            NAMESPACE,
            "--reuse-values",
            "--set=image.tag=next",
            "--wait",
        ];
        self.s.run("helm", &upgrade).await.ok();
        for pod in old {
            self.own.await_gone("Pod", pod["metadata"]["name"].as_str().unwrap_or_default()).await;
        }
        let images =
            self.servers().await.into_iter().map(|pod| pod["spec"]["containers"][0]["image"].clone());
        let next = json!(format!("{image}:next"));
        ensure!(images.eq([next.clone(), next]), "the upgrade left another image");
        Ok(())
    }

    pub async fn as_administrator(&self, arguments: &[&str]) -> Output {
        Output::of(plugin(self.s, arguments).await).await
    }

    pub async fn as_resizer(&self, arguments: &[&str]) -> Output {
        let mut kubectl = plugin(self.s, arguments).await;
        kubectl.env("KUBECONFIG", &self.resizer);
        Output::of(kubectl).await
    }

    /// Newest first.
    pub async fn plans(&self, cluster: &str) -> Vec<Value> {
        let listing = self.as_resizer(&["plans", cluster, "-o", "json"]).await.ok();
        let listing: Value = serde_json::from_str(&listing).expect("JSON");
        listing["plans"].as_array().cloned().unwrap_or_default()
    }

    /// Waits for the cluster's plan of this number, counted from 1, to be as `holds` wants it.
    pub async fn await_plan(&self, cluster: &str, number: usize, holds: impl Fn(&Value) -> bool) -> Value {
        eventually(&format!("plan {number} of {cluster}"), || async {
            self.plans(cluster).await.into_iter().rev().nth(number - 1).filter(&holds)
        })
        .await
    }
}

/// Makes Headroom's namespace, in which Pod Security is `restricted` and admission chooses the UID.
async fn restrict_as_openshift_does(s: &Scenario) {
    let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    s.create(
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE, "labels": labels}}),
    )
    .await;
    let context = format!("Object.spec.securityContext{{runAsUser: {UID}, runAsGroup: 0, fsGroup: {UID}}}");
    let mutation =
        json!({"expression": format!("Object{{spec: Object.spec{{securityContext: {context}}}}}")});
    let policy = json!({
        "matchConstraints": {
            "namespaceSelector": {"matchLabels": labels},
            "resourceRules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
        },
        "reinvocationPolicy": "Never",
        "mutations": [{"patchType": "ApplyConfiguration", "applyConfiguration": mutation}],
    });
    for (kind, spec) in [
        ("MutatingAdmissionPolicy", policy),
        ("MutatingAdmissionPolicyBinding", json!({"policyName": "uid"})),
    ] {
        let version = "admissionregistration.k8s.io/v1beta1";
        s.create(json!({"apiVersion": version, "kind": kind, "metadata": {"name": "uid"}, "spec": spec}))
            .await;
    }
    let container = json!({"name": "probe", "image": images::PAUSE, "securityContext": {
        "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "runAsNonRoot": true,
        "seccompProfile": {"type": "RuntimeDefault"},
    }});
    let probe = json!({"metadata": {"name": "probe"}, "spec": {"containers": [container]}});
    let path = format!("/api/v1/namespaces/{NAMESPACE}/pods?dryRun=All");
    until("admission to choose the UID", || async {
        s.request("POST", &path, Some(&probe))
            .await
            .is_ok_and(|pod| pod["spec"]["securityContext"]["runAsUser"] == UID)
    })
    .await;
}
