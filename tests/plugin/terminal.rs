//! The prompt, colour and live progress, on a terminal of 80 columns.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use sandbox::{GI, Port, Resizer, proto::ResizeVolumeRequest, until};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};
use tokio_util::task::AbortOnDropHandle;

use crate::{kubectl::Kubectl, with_db};

const PROMPT: &str = "[y/N] ";

#[tokio::test]
async fn anything_but_yes_changes_nothing() {
    let s = with_db().await;
    let service = s.serve().await;
    let kubectl = Kubectl::direct(&s, &service);

    for keys in ["\n", "n\n", "yy\n", "\u{4}"] {
        let mut resize = kubectl.on_terminal("resize db 15Gi").await;
        resize.shows(PROMPT).await;
        resize.types(keys);
        assert!(resize.exits(9).await.ends_with("Nothing was changed.\n"));
    }
    assert_eq!(kubectl.run("plans -o name").await.ok(), "");
    assert!(s.writes().await.is_empty());
}

#[tokio::test]
async fn the_size_that_was_confirmed_is_sent_although_the_volume_grew_meanwhile() {
    let s = with_db().await;
    let service = s.serve().await;
    let mut resize = Kubectl::direct(&s, &service).on_terminal("resize db +5Gi").await;
    resize.shows(PROMPT).await;
    let meanwhile = ResizeVolumeRequest { claims_only: true, ..service.request("db", "12Gi") };
    service.succeeded(&service.accepted(meanwhile).await).await;

    s.resizer("data-db-1", Resizer::Held);
    resize.types("y\n");
    resize.shows("██████ done").await;
    resize.shows("██░░░░ growing the disk").await;
    s.resizer("data-db-1", Resizer::Working);
    let printed = resize.exits(0).await;

    assert_eq!([s.capacity("data-db-0").await, s.capacity("data-db-1").await], [15 * GI; 2]);
    assert!(printed.contains("\u{1b}[32m"), "{printed:?}");
    // What stays on the screen: the preview, and all that follows the last erased line.
    let kept =
        [printed.split("accepted").next().unwrap(), printed.rsplit("\u{1b}[J").next().unwrap()].join("\n");
    assert!(kept.contains("BEFORE   AFTER") && kept.contains("PROGRESS"), "{kept}");
    for line in console::strip_ansi_codes(&kept).lines() {
        assert!(console::measure_text_width(line) <= 80, "{line}");
    }
}

#[tokio::test]
async fn no_color_turns_colour_off() {
    let s = with_db().await;
    let service = s.serve().await;
    let kubectl = Kubectl::direct(&s, &service);
    for (line, code) in [("resize db 20GB --dry-run", 0), ("resize db 1Gi", 3)] {
        let coloured = kubectl.on_terminal(line).await.exits(code).await;
        let plain = kubectl.env("NO_COLOR", "1").on_terminal(line).await.exits(code).await;
        assert_ne!(coloured, plain);
        assert_eq!(console::strip_ansi_codes(&coloured), plain);
    }
}

#[tokio::test]
async fn a_request_whose_answer_was_lost_is_sent_again_and_makes_no_second_plan() {
    let s = with_db().await;
    let service = s.serve().await;
    let (port, deaf) = (Port::reserve(), Arc::new(AtomicBool::new(false)));
    let lossy = proxy(&port, &service.port, deaf.clone()).await;
    let kubectl = Kubectl::direct(&s, &service);
    let line = format!("resize db 15Gi --claims-only --request-timeout 2m --server {port}");
    let mut resize = kubectl.on_terminal(&line).await;
    resize.shows(PROMPT).await;

    // Once the plan has ended a retry cannot join it. Only its request_id can find it.
    deaf.store(true, Ordering::SeqCst);
    resize.types("y\n");
    until("the plan", || async { !kubectl.run("plans --state succeeded -o name").await.ok().is_empty() })
        .await;
    lossy.abort();
    let _ = lossy.await;
    resize.shows("Retrying").await;
    let _sound = proxy(&port, &service.port, Arc::default()).await;

    let printed = resize.exits(0).await;
    let ids = kubectl.run("plans -o name").await.ok();
    assert_eq!(ids.lines().count(), 1, "{ids}");
    assert!(printed.contains(&format!("Plan {} succeeded", &ids[..8])), "{printed}");
}

/// Relays one connection, and drops the server's answers while `deaf`.
async fn proxy(port: &Port, server: &Port, deaf: Arc<AtomicBool>) -> AbortOnDropHandle<()> {
    let (listener, server) = (TcpListener::bind(port.address()).await.unwrap(), server.address());
    AbortOnDropHandle::new(tokio::spawn(async move {
        let (mut from_client, mut to_client) = listener.accept().await.unwrap().0.into_split();
        let (mut from_server, mut to_server) = TcpStream::connect(server).await.unwrap().into_split();
        let answers = async {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = from_server.read(&mut buffer).await {
                if !deaf.load(Ordering::SeqCst) {
                    let _ = to_client.write_all(&buffer[..length]).await;
                }
            }
        };
        let _ = tokio::join!(tokio::io::copy(&mut from_client, &mut to_server), answers);
    }))
}
