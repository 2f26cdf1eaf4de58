//! Page sizes and tokens. A token says where to go on and for which query; it grants nothing.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use jiff::Timestamp;
use prost::Message;
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::parse::invalid;
use crate::resize::reason::Refusal;

#[derive(Clone, PartialEq, Message)]
struct Token {
    #[prost(bytes = "vec", tag = "1")]
    query: Vec<u8>,
    #[prost(string, repeated, tag = "2")]
    position: Vec<String>,
}

pub fn size(asked: i32) -> Result<usize, Refusal> {
    match usize::try_from(asked) {
        Ok(0) => Ok(100),
        Ok(size) => Ok(size.min(1000)),
        Err(_) => Err(invalid("page_size", format!("is {asked}, and cannot be negative"))),
    }
}

/// The fields of a list request that must stay the same from page to page.
pub struct Query(Vec<u8>);

impl Query {
    /// `request` has its page size and token cleared.
    pub fn of(request: &impl Message) -> Self {
        Self(Sha256::digest(request.encode_to_vec()).into_iter().take(8).collect())
    }

    pub fn token<const N: usize>(&self, position: [String; N]) -> String {
        BASE64_URL_SAFE_NO_PAD
            .encode(Token { query: self.0.clone(), position: position.into() }.encode_to_vec())
    }

    /// `None` for the first page.
    pub fn position<const N: usize>(&self, token: &str) -> Result<Option<[String; N]>, Refusal> {
        if token.is_empty() {
            return Ok(None);
        }
        let bytes = Some(token)
            .filter(|token| token.len() <= 2048)
            .and_then(|token| BASE64_URL_SAFE_NO_PAD.decode(token).ok());
        let token = bytes.and_then(|bytes| Token::decode(bytes.as_slice()).ok()).ok_or_else(bad_token)?;
        let position = token.position.try_into().map_err(|_| bad_token())?;
        if token.query != self.0 {
            return Err(invalid(
                "page_token",
                "belongs to a different request; keep every field but page_size the same",
            ));
        }
        Ok(Some(position))
    }
}

pub fn bad_token() -> Refusal {
    invalid("page_token", "is not one that this service gave out; start again without it")
}

/// The position in a listing that has the newest first.
pub fn time_and_id([time, id]: [String; 2]) -> Result<(Timestamp, Uuid), Refusal> {
    let position = time.parse().ok().zip(id.parse().ok());
    position.filter(|&(time, _)| time > Timestamp::UNIX_EPOCH).ok_or_else(bad_token)
}

/// As many as fit an answer, and at least one. Clients take 4 MiB by default.
pub fn fitting<M: Message>(messages: impl Iterator<Item = M>) -> Vec<M> {
    let mut room = 3usize << 20;
    let fits = |message: &M| {
        let had_room = room > 0;
        room = room.saturating_sub(message.encoded_len());
        had_room
    };
    messages.take_while(fits).collect()
}
