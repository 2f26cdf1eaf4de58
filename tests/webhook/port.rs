//! The HTTPS port itself: bad reviews, its flags and its certificate.

use base64::{Engine, prelude::BASE64_STANDARD};
use sandbox::{Authority, until};

use crate::*;

fn review(namespace: &str, object: Value, old: Value) -> Value {
    let request = json!({
        "uid": "1", "operation": "UPDATE", "namespace": namespace, "userInfo": {"username": "admin"},
        "kind": {"group": "apps", "version": "v1", "kind": "StatefulSet"}, "object": object, "oldObject": old,
    });
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
}

#[tokio::test]
async fn a_malformed_or_oversized_review_gets_a_clear_refusal_and_the_next_is_answered() {
    let site = Site::new().await;
    let (client, namespace) = (site.webhook.client(), site.s.namespace());
    let post = async |body: String| {
        let answer = client.post(site.webhook.url()).body(body).send().await.unwrap();
        (answer.status().as_u16(), answer.text().await.unwrap())
    };
    let good = review(namespace, db("10Gi").into(), db("15Gi").into());
    let with = |pointer: &str, value: Value| {
        let mut review = good.clone();
        *review.pointer_mut(pointer).unwrap() = value;
        review.to_string()
    };
    let nested = with("/request/object/spec", "NEST".into()).replace("\"NEST\"", &"[".repeat(100_000));
    for (body, words) in [
        (String::new(), "not an AdmissionReview"),
        ("{}".into(), "missing field `apiVersion`"),
        (good.to_string()[..200].into(), "EOF"),
        (nested, "recursion limit"),
        (with("/apiVersion", "admission.k8s.io/v1beta1".into()), "must be admission.k8s.io/v1"),
        (with("/request/object", json!([])), "has no object"),
        (with("/request/oldObject", Value::Null), "has no oldObject"),
        (with("/request/namespace", "../secrets".into()), "not a Kubernetes name"),
    ] {
        let (status, text) = post(body).await;
        assert_eq!(status, 400, "{text}");
        assert_mentions(&text, &[words]);
    }
    assert_eq!(client.get(site.webhook.url()).send().await.unwrap().status(), 405);

    // It is refused by its length, before any of it is read.
    let announced = client.post(site.webhook.url()).header("content-length", 8 << 20).send().await.unwrap();
    assert_eq!(announced.status(), 413);
    assert_mentions(&announced.text().await.unwrap(), &["larger than 7340032 bytes"]);

    // What makes no sense in an object is Kubernetes' to refuse, and the largest object is answered.
    for (pointer, value, is_patched) in [
        ("/request/object/spec", json!(7), false),
        ("/request/kind/kind", json!("Pod"), false),
        ("/request/object/spec/serviceName", json!("x".repeat(3 << 20)), true),
    ] {
        let (status, text) = post(with(pointer, value)).await;
        let response = serde_json::from_str::<Value>(&text).unwrap()["response"].take();
        assert_eq!(
            (status, &response["allowed"], response["patch"].is_string()),
            (200, &json!(true), is_patched)
        );
    }
}

#[tokio::test]
async fn a_new_certificate_is_served_without_a_restart() {
    let site = Site::new().await;
    let successor = Authority::new("next");
    let mut webhooks =
        site.s.get("MutatingWebhookConfiguration", &site.webhook.name).await["webhooks"].take();
    for webhook in webhooks.as_array_mut().unwrap() {
        webhook["clientConfig"]["caBundle"] = BASE64_STANDARD.encode(successor.pem()).into();
    }
    site.s.patch("MutatingWebhookConfiguration", &site.webhook.name, json!({"webhooks": webhooks})).await;
    until("the old certificate to be distrusted", || async { !site.webhook.is_called().await }).await;
    let (pair, pid) = (successor.server(&["127.0.0.1"]), site.service.pid());

    site.s.file("webhook.crt", pair.pem);
    site.s.file("webhook.key", pair.key_pem);

    until("the new certificate", || site.webhook.is_called()).await;
    assert_eq!((site.service.pid(), site.service.exit_status()), (pid, None));
}

#[tokio::test]
async fn flags_that_cannot_work_stop_the_start_and_name_the_cause() {
    let s = Scenario::new(HEADROOM).await;
    let (port, nothing) = (sandbox::Port::reserve(), s.file("empty.pem", ""));
    let address = port.to_string();
    let listen = ["--listen", "127.0.0.1:0", "--webhook-listen", &address];
    let files = ["--webhook-cert", &nothing, "--webhook-key", &nothing];
    for (flags, words) in [
        (listen.to_vec(), "--webhook-cert"),
        (files.to_vec(), "--webhook-listen"),
        ([listen, files].concat(), &format!("--webhook-cert {nothing} holds no PEM certificate")),
    ] {
        assert_mentions(&s.service().args(&flags).run(&["serve"]).await.failed(), &[words]);
    }
}
