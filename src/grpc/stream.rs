//! Keeps a caller who does not read from holding anything that others need.

use futures::{Stream, StreamExt};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tracing::Instrument;

/// Runs `source` in a task of its own, one item ahead of the caller.
///
/// The server stops polling a response when the caller's window is full. That can be in the middle of
/// an item, and the item's connection to Postgres or turn at a review would then be held for good.
pub fn detached<T: Send + 'static>(source: impl Stream<Item = T> + Send + 'static) -> ReceiverStream<T> {
    let (sender, receiver) = mpsc::channel(1);
    let forward = async move {
        let mut source = std::pin::pin!(source);
        while let Ok(room) = sender.reserve().await {
            tokio::select! {
                item = source.next() => match item {
                    Some(item) => room.send(item),
                    None => return,
                },
                () = sender.closed() => return,
            }
        }
    };
    tokio::spawn(forward.in_current_span());
    ReceiverStream::new(receiver)
}
