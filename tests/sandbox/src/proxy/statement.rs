//! Tells from a Postgres client's messages which write it is sending, without knowing Headroom's SQL.

use std::collections::HashMap;

use bytes::Buf;
use serde_json::{Value, json};

use super::gate::{System, Write};

const BOOL: u32 = 16;
const TEXT: u32 = 25;

/// What one connection has prepared.
#[derive(Default)]
pub(super) struct Statements {
    /// By name, those that write, with the types of their parameters.
    writes: HashMap<String, (Write, Vec<u32>)>,
    pub listens: bool,
}

impl Statements {
    /// The write that this message starts, if it starts one.
    pub fn read(&mut self, message: &[u8]) -> Option<Write> {
        let mut body = &message[5..];
        match message[0] {
            b'Q' => self.recognise(&string(&mut body)),
            b'P' => {
                let (name, sql) = (string(&mut body), string(&mut body));
                self.writes.remove(&name);
                let write = self.recognise(&sql)?;
                self.writes.insert(name, (write, (0..body.get_u16()).map(|_| body.get_u32()).collect()));
                None
            }
            b'B' => {
                let (_portal, name) = (string(&mut body), string(&mut body));
                let (write, types) = self.writes.get(&name)?;
                Some(Write { body: outline(body, types), ..write.clone() })
            }
            _ => None,
        }
    }

    /// Names a statement after the first thing that it changes.
    fn recognise(&mut self, sql: &str) -> Option<Write> {
        self.listens |= sql.starts_with("LISTEN");
        let words: Vec<_> =
            sql.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty()).collect();
        let (verb, object) = (0..words.len()).find_map(|start| match words[start..] {
            ["UPDATE", table, "SET", column, ..] => Some(("UPDATE", format!("{table}.{column}"))),
            [verb @ ("INSERT" | "DELETE" | "MERGE"), "INTO" | "FROM", table, ..] => {
                Some((verb, table.into()))
            }
            [verb @ ("CREATE" | "ALTER" | "DROP"), "TABLE" | "INDEX", ..] => Some((verb, "schema".into())),
            ["COMMIT"] => Some(("COMMIT", "transaction".into())),
            ["pg_notify" | "NOTIFY", ..] => Some(("NOTIFY", "replicas".into())),
            _ => None,
        })?;
        Some(Write::new(System::Postgres, verb, &object, json!([])))
    }
}

/// The parameters that are the same in every run: flags, single words and nulls.
fn outline(mut bind: &[u8], types: &[u32]) -> Value {
    let formats = usize::from(bind.get_u16());
    bind.advance(2 * formats + 2);
    let is_word = |text: &[u8]| !text.is_empty() && text.iter().all(|c| c.is_ascii_lowercase() || *c == b'_');
    let parameters = types.iter().filter_map(|&kind| {
        let Ok(length) = usize::try_from(bind.get_i32()) else { return Some(Value::Null) };
        let value = bind.copy_to_bytes(length);
        match kind {
            BOOL => Some((value[0] == 1).into()),
            TEXT if is_word(&value) => Some(String::from_utf8_lossy(&value).into()),
            _ => None,
        }
    });
    parameters.collect()
}

fn string(bytes: &mut &[u8]) -> String {
    let end = bytes.iter().position(|&byte| byte == 0).expect("a terminated string");
    let string = String::from_utf8_lossy(&bytes[..end]).into_owned();
    bytes.advance(end + 1);
    string
}
