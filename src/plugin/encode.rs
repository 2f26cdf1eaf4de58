//! The server's messages as JSON or YAML, and made safe for a terminal.

use std::sync::LazyLock;

use prost_reflect::{DescriptorPool, DynamicMessage, Value};

use super::{
    args::Output,
    failure::{Exit, Failure},
};
use crate::proto;

/// A message, with the name that finds its descriptor.
pub trait Described: prost::Message + Default {
    const NAME: &str;
}

macro_rules! described {
    ($($message:ident),*) => {
        $(impl Described for proto::$message {
            const NAME: &str = concat!("headroom.v1.", stringify!($message));
        })*
    };
}
described!(Plan, GetPlanResponse, GetVersionResponse, ListClustersResponse, ListPlansResponse);

fn reflect<M: Described>(message: &M) -> Result<DynamicMessage, Failure> {
    static POOL: LazyLock<Option<DescriptorPool>> =
        LazyLock::new(|| DescriptorPool::decode(proto::DESCRIPTOR).ok());
    let descriptor = POOL.as_ref().and_then(|pool| pool.get_message_by_name(M::NAME));
    let descriptor =
        descriptor.ok_or_else(|| Failure::new(Exit::Error, format!("{} is unknown", M::NAME)))?;
    DynamicMessage::decode(descriptor, message.encode_to_vec().as_slice())
        .map_err(|error| unprintable(&error))
}

fn unprintable(cause: &dyn std::error::Error) -> Failure {
    Failure::caused(Exit::Error, "cannot print Headroom's answer", cause)
}

/// The canonical JSON of protobuf, which grpcurl prints too, or the same as YAML.
pub fn document<M: Described>(message: &M, output: Output) -> Result<String, Failure> {
    let message = reflect(message)?;
    if output == Output::Yaml {
        let yaml = serde_saphyr::to_string(&message).map_err(|error| unprintable(&error))?;
        return Ok(yaml.strip_suffix('\n').unwrap_or(&yaml).to_owned());
    }
    // serde_json leaves C1 controls as they are. They occur only in strings, where an escape means the same.
    let json = serde_json::to_string_pretty(&message).map_err(|error| unprintable(&error))?;
    Ok(json.chars().fold(String::with_capacity(json.len()), |mut safe, c| {
        match c != '\n' && steers_terminal(c) {
            true => safe.push_str(&format!("\\u{:04x}", u32::from(c))),
            false => safe.push(c),
        }
        safe
    }))
}

/// A copy whose every string is [`printable`], fields added later included.
///
/// Reasons, annotations and drivers' errors are written by others and end up on an operator's terminal.
pub fn harmless<M: Described>(message: &M) -> Result<M, Failure> {
    fn scrub(value: &mut Value) {
        match value {
            Value::String(text) => *text = printable(text),
            Value::Message(message) => message.fields_mut().for_each(|(_, value)| scrub(value)),
            Value::List(values) => values.iter_mut().for_each(scrub),
            Value::Map(values) => values.values_mut().for_each(scrub),
            _ => {}
        }
    }
    let mut message = reflect(message)?;
    message.fields_mut().for_each(|(_, value)| scrub(value));
    message.transcode_to().map_err(|error| unprintable(&error))
}

/// The text on one line, with control characters spelled out.
pub fn printable(text: &str) -> String {
    text.chars().fold(String::with_capacity(text.len()), |mut safe, c| {
        match c {
            '\n' | '\t' => safe.push(' '),
            c if steers_terminal(c) => safe.extend(c.escape_unicode()),
            c => safe.push(c),
        }
        safe
    })
}

/// Control characters, and those that break lines or reverse the direction of text.
fn steers_terminal(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "a\u{1b}[2J\u{9b}31m\u{7}\r\u{7f}\nb";

    fn plan() -> proto::Plan {
        let notice = proto::Explanation { reason: "no".into(), message: HOSTILE.into() };
        proto::Plan { reason: HOSTILE.into(), notices: vec![notice], target_bytes: 5, ..Default::default() }
    }

    #[test]
    fn nested_strings_lose_their_control_characters() {
        let shown = harmless(&plan()).unwrap();
        assert_eq!(shown.reason, r"a\u{1b}[2J\u{9b}31m\u{7}\u{d}\u{7f} b");
        assert_eq!(shown.notices[0].message, shown.reason);
    }

    #[test]
    fn json_and_yaml_keep_every_value_and_emit_no_control_character() {
        let expected = serde_json::json!({
            "targetBytes": "5", "reason": HOSTILE, "notices": [{"reason": "no", "message": HOSTILE}],
        });
        let json = document(&plan(), Output::Json).unwrap();
        let yaml = document(&plan(), Output::Yaml).unwrap();
        assert_eq!(serde_json::from_str::<serde_json::Value>(&json).unwrap(), expected);
        assert_eq!(serde_saphyr::from_str::<serde_json::Value>(&yaml).unwrap(), expected);
        assert!(!format!("{json}{yaml}").chars().any(|c| c.is_control() && c != '\n'), "{json:?} {yaml:?}");
    }
}
