//! As much of SPDY/3.1 as `kubectl port-forward` needs for one connection after another.
//!
//! kubectl opens an error stream and then a data stream for each connection. Their headers are
//! compressed and are not read here, so streams are told apart by their order, and a pod has one port.

use std::{collections::HashMap, net::SocketAddr};

use anyhow::Result;
use axum::{
    body::Body,
    extract::{Path, Request, State},
    response::Response,
};
use http::StatusCode;
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    sync::mpsc,
};

use super::Routes;

const SYN_STREAM: u32 = 0x8003_0001;
const SYN_REPLY: u32 = 0x8003_0002;
const PING: u32 = 0x8003_0006;
const FIN: u32 = 1 << 24;
const ZLIB_HEADER: [u8; 2] = [0x78, 0x01];
/// A count of zero headers as a stored deflate block, and the empty block that flushes it.
const NO_HEADERS: [u8; 14] = [0, 4, 0, 0xfb, 0xff, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff];

pub(super) async fn upgrade(
    State(routes): State<Routes>,
    Path((namespace, pod)): Path<(String, String)>,
    request: Request,
) -> Result<Response, StatusCode> {
    let server = routes.lock().iter().find(|(key, _)| key.0 == namespace && key.1 == pod).map(|(_, to)| *to);
    tokio::spawn(relay(request, server.ok_or(StatusCode::NOT_FOUND)?));
    let response = Response::builder()
        .status(StatusCode::SWITCHING_PROTOCOLS)
        .header("Connection", "Upgrade")
        .header("Upgrade", "SPDY/3.1")
        .header("X-Stream-Protocol-Version", "portforward.k8s.io");
    response.body(Body::empty()).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
}

/// `head` is a control frame's type or a data frame's stream.
fn frame(head: u32, flags: u32, payload: &[u8]) -> Vec<u8> {
    [&head.to_be_bytes()[..], &(flags | payload.len() as u32).to_be_bytes(), payload].concat()
}

async fn relay(request: Request, server: SocketAddr) -> Result<()> {
    let (mut from_client, mut to_client) = tokio::io::split(TokioIo::new(hyper::upgrade::on(request).await?));
    let (send, mut outgoing) = mpsc::unbounded_channel::<Vec<u8>>();
    tokio::spawn(async move {
        while let Some(frame) = outgoing.recv().await {
            to_client.write_all(&frame).await?;
            to_client.flush().await?;
        }
        anyhow::Ok(())
    });

    let mut connections = HashMap::new();
    loop {
        let (head, flags_and_length) = (from_client.read_u32().await?, from_client.read_u32().await?);
        let mut payload = vec![0; flags_and_length as usize & 0xff_ffff];
        from_client.read_exact(&mut payload).await?;
        match head {
            PING => send.send(frame(PING, 0, &payload))?,
            SYN_STREAM => {
                let stream = u32::from_be_bytes(payload[..4].try_into()?);
                let start: &[u8] = if stream == 1 { &ZLIB_HEADER } else { &[] };
                send.send(frame(SYN_REPLY, 0, &[&payload[..4], start, &NO_HEADERS].concat()))?;
                // A client's streams have odd numbers, so every second one is 3, 7, 11 and so on.
                if stream % 4 == 3 {
                    let (mut from_server, to_server) = TcpStream::connect(server).await?.into_split();
                    connections.insert(stream, to_server);
                    let send = send.clone();
                    tokio::spawn(async move {
                        let mut buffer = vec![0; 32 << 10];
                        while let Ok(length @ 1..) = from_server.read(&mut buffer).await {
                            send.send(frame(stream, 0, &buffer[..length]))?;
                        }
                        send.send([frame(stream, FIN, &[]), frame(stream - 2, FIN, &[])].concat())
                    });
                }
            }
            stream => {
                if let Some(to_server) = connections.get_mut(&stream) {
                    // The server may have closed its end first.
                    to_server.write_all(&payload).await.ok();
                }
                if flags_and_length & FIN != 0 {
                    connections.remove(&stream);
                }
            }
        }
    }
}
