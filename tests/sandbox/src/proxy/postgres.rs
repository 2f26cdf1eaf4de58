//! The proxy for Postgres.
//!
//! Most statements that could write are polls that change nothing. To tell them apart, the proxy runs
//! a statement without its closing Sync, which is what commits it, and reads how many rows it changed.

use std::{net::SocketAddr, sync::Arc};

use anyhow::{Result, bail, ensure};
use bytes::{Buf, Bytes, BytesMut};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream},
    net::TcpStream,
    sync::watch,
};

use super::{
    gate::{Gate, Verdict, Write},
    statement::Statements,
};

const SYNC: &[u8] = b"S\0\0\0\x04";
const FLUSH: &[u8] = b"H\0\0\0\x04";

/// Returns when either side closes, or to close both.
pub(super) async fn serve(
    mut client: DuplexStream,
    server: SocketAddr,
    gate: Arc<Gate>,
    mut may_listen: watch::Receiver<bool>,
    read_only: bool,
) -> Result<()> {
    let mut server = TcpStream::connect(server).await?;
    server.set_nodelay(true)?;
    // Only the first message has no type.
    let length = client.read_u32().await?;
    let mut startup = vec![0; (length as usize).saturating_sub(4)];
    client.read_exact(&mut startup).await?;
    if read_only {
        // The list of settings ends with an empty name.
        startup.pop();
        startup.extend_from_slice(b"default_transaction_read_only\0on\0\0");
    }
    let length = startup.len() as u32 + 4;
    server.write_all(&[&length.to_be_bytes()[..], &startup].concat()).await?;

    let mut session = Session { client: Peer::new(client), server: Peer::new(server), gate };
    let (mut statements, mut batch, mut write) = (Statements::default(), Vec::new(), None);
    loop {
        ensure!(!statements.listens || *may_listen.borrow_and_update(), "LISTEN was cut");
        tokio::select! {
            changed = may_listen.changed(), if statements.listens => changed?,
            // The client sends nothing new until it has its answers, so these need no parsing.
            bytes = session.server.anything() => session.client.send(&bytes?).await?,
            message = session.client.message() => {
                let message = message?;
                write = statements.read(&message).or(write);
                batch.extend_from_slice(&message);
                if !matches!(message[0], b'P' | b'B' | b'D' | b'E' | b'C') {
                    let batch = std::mem::take(&mut batch);
                    match write.take() {
                        Some(write) => session.write(write, &batch).await?,
                        None => session.server.send(&batch).await?,
                    }
                }
            }
        }
    }
}

struct Session {
    client: Peer<DuplexStream>,
    server: Peer<TcpStream>,
    gate: Arc<Gate>,
}

impl Session {
    async fn write(&mut self, write: Write, batch: &[u8]) -> Result<()> {
        let (mut rest, mut replies, commits) = (batch, Vec::new(), write.verb == "COMMIT");
        let verdict = match (self.gate.admit_unsent(&write).await, batch.strip_suffix(SYNC)) {
            (Some(verdict), _) => verdict,
            (None, None) => self.gate.admit(write).await,
            (None, Some(statement)) => {
                self.server.send(&[statement, FLUSH].concat()).await?;
                (rest, replies) = (SYNC, self.server.through(b"CEs").await?);
                if !changed_rows(&replies) {
                    self.client.send(&replies.concat()).await?;
                    return self.server.send(SYNC).await;
                }
                self.gate.admit(write).await
            }
        };
        match verdict {
            Verdict::Discard => bail!("the statement was lost"),
            Verdict::Fail => {
                // A real error undoes the statement and aborts its transaction, as the injected one would.
                let undo = if commits { "ROLLBACK\0" } else { "SELECT 1/0\0" };
                self.server.send(&message(b'Q', undo)).await?;
                let ready = self.server.through(b"Z").await?.pop().unwrap_or_default();
                let error = message(b'E', "SERROR\0VERROR\0CXX000\0Minjected by the test's proxy\0\0");
                self.client.send(&[&error[..], &ready].concat()).await
            }
            Verdict::Deliver(passage) => {
                self.server.send(rest).await?;
                replies.extend(self.server.through(b"Z").await?);
                ensure!(passage.answered(changed_rows(&replies)).await, "the reply was lost");
                self.client.send(&replies.concat()).await
            }
        }
    }
}

/// A command's tag ends in its count of rows, if it has one.
fn changed_rows(replies: &[Bytes]) -> bool {
    !replies.iter().any(|reply| reply[0] == b'E' || (reply[0] == b'C' && reply.ends_with(b" 0\0")))
}

fn message(kind: u8, body: &str) -> Vec<u8> {
    [&[kind][..], &(body.len() as u32 + 4).to_be_bytes(), body.as_bytes()].concat()
}

/// Its reads lose nothing when they are cancelled.
struct Peer<S> {
    stream: S,
    buffer: BytesMut,
}

impl<S: AsyncRead + AsyncWrite + Unpin> Peer<S> {
    fn new(stream: S) -> Self {
        Self { stream, buffer: BytesMut::new() }
    }

    async fn send(&mut self, bytes: &[u8]) -> Result<()> {
        Ok(self.stream.write_all(bytes).await?)
    }

    fn buffered(&mut self) -> Option<Bytes> {
        let length = self.buffer.get(1..5)?.get_u32() as usize + 1;
        (self.buffer.len() >= length).then(|| self.buffer.split_to(length).freeze())
    }

    async fn message(&mut self) -> Result<Bytes> {
        loop {
            if let Some(message) = self.buffered() {
                return Ok(message);
            }
            self.buffer.reserve(8192);
            ensure!(self.stream.read_buf(&mut self.buffer).await? > 0, "closed");
        }
    }

    /// All the whole messages that have arrived, and at least one.
    async fn anything(&mut self) -> Result<Vec<u8>> {
        let mut bytes = self.message().await?.to_vec();
        while let Some(message) = self.buffered() {
            bytes.extend_from_slice(&message);
        }
        Ok(bytes)
    }

    /// The messages up to and including the first of one of these types.
    async fn through(&mut self, last: &[u8]) -> Result<Vec<Bytes>> {
        let mut messages = vec![self.message().await?];
        while !last.contains(&messages[messages.len() - 1][0]) {
            messages.push(self.message().await?);
        }
        Ok(messages)
    }
}
