//! The server's messages as JSON or YAML, and made safe for a terminal.

use std::sync::LazyLock;

use prost_reflect::{DescriptorPool, DynamicMessage, Value};

use super::{
    args::Output,
    failure::{Exit, Failure},
};
use crate::{proto, text::replace_invisible};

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
described!(
    Batch,
    CreateBatchResponse,
    ListBatchesResponse,
    ListFindingsResponse,
    Plan,
    GetPlanResponse,
    GetVersionResponse,
    ListClustersResponse,
    ListDriftResponse,
    ListPlansResponse
);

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

/// The canonical JSON of protobuf, which grpcurl prints too, or the same as YAML. Invisible
/// characters are written as escapes, which a parser reads back as they were.
pub fn document<M: Described>(message: &M, output: Output) -> Result<String, Failure> {
    let message = reflect(message)?;
    if output == Output::Yaml {
        return yaml(message);
    }
    // Apart from the line ends they occur only in strings, where an escape means the same.
    let json = serde_json::to_string_pretty(&message).map_err(|error| unprintable(&error))?;
    Ok(replace_invisible(&json, |c| match c {
        '\n' => c.into(),
        _ => c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect(),
    }))
}

/// YAML has escapes only in double quotes, and the serializer cannot be told when to use those. So
/// it gets a placeholder for each string that needs them.
fn yaml(mut message: DynamicMessage) -> Result<String, Failure> {
    let (marker, mut quoted) = (format!("x{}x", uuid::Uuid::new_v4().simple()), Vec::new());
    edit_strings(&mut message, &mut |text| {
        let literal = text.replace('\\', r"\\").replace('"', "\\\"");
        let escaped = replace_invisible(&literal, |c| match u32::from(c) {
            code @ ..=0xffff => format!("\\u{code:04x}"),
            code => format!("\\U{code:08x}"),
        });
        if escaped != literal {
            *text = format!("{marker}{}x", quoted.len());
            quoted.push((text.clone(), format!("\"{escaped}\"")));
        }
    });
    let yaml = serde_saphyr::to_string(&message).map_err(|error| unprintable(&error))?;
    let yaml = yaml.strip_suffix('\n').unwrap_or(&yaml).to_owned();
    Ok(quoted.iter().fold(yaml, |yaml, (placeholder, string)| yaml.replacen(placeholder, string, 1)))
}

/// A copy whose every string is [`printable`], fields added later included.
///
/// Reasons, annotations and drivers' errors are written by others and end up on an operator's terminal.
pub fn escaped<M: Described>(message: &M) -> Result<M, Failure> {
    let mut message = reflect(message)?;
    edit_strings(&mut message, &mut |text| *text = printable(text));
    message.transcode_to().map_err(|error| unprintable(&error))
}

fn edit_strings(message: &mut DynamicMessage, edit: &mut dyn FnMut(&mut String)) {
    fn visit(value: &mut Value, edit: &mut dyn FnMut(&mut String)) {
        match value {
            Value::String(text) => edit(text),
            Value::Message(message) => edit_strings(message, edit),
            Value::List(values) => values.iter_mut().for_each(|value| visit(value, edit)),
            Value::Map(values) => values.values_mut().for_each(|value| visit(value, edit)),
            _ => {}
        }
    }
    message.fields_mut().for_each(|(_, value)| visit(value, edit));
}

/// The text on one line, with invisible characters spelled out.
pub fn printable(text: &str) -> String {
    replace_invisible(text, |c| {
        if matches!(c, '\n' | '\t') { " ".to_owned() } else { c.escape_unicode().to_string() }
    })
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
        let shown = escaped(&plan()).unwrap();
        assert_eq!(shown.reason, r"a\u{1b}[2J\u{9b}31m\u{7}\u{d}\u{7f} b");
        assert_eq!(shown.notices[0].message, shown.reason);
    }

    #[test]
    fn json_and_yaml_escape_what_is_invisible_wherever_it_stands() {
        let long = format!("{}\u{202e}", "word ".repeat(40));
        for text in ["\u{202e}", "a: \"b\" \\ \u{200b}", "'\u{e0041}'", "# \u{feff}\n- a\n", &long] {
            let plan = proto::Plan { reason: text.into(), volume: text.into(), ..Default::default() };
            let [json, yaml] = [Output::Json, Output::Yaml].map(|output| document(&plan, output).unwrap());
            assert!(json.is_ascii() && yaml.is_ascii(), "{json} {yaml}");
            let expected = serde_json::json!({"volume": text, "reason": text});
            assert_eq!(serde_json::from_str::<serde_json::Value>(&json).unwrap(), expected);
            assert_eq!(serde_saphyr::from_str::<serde_json::Value>(&yaml).unwrap(), expected);
        }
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
