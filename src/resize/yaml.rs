//! Reads the files in which users add owners and sources.

use serde::de::DeserializeOwned;
use serde_saphyr::UserMessageFormatter;

/// Fails with the parser's message, and with the cause where that cannot be seen in the line that it shows.
/// `list` is the file's top key.
pub fn parse<T: DeserializeOwned>(yaml: &str, list: &str) -> Result<T, String> {
    serde_saphyr::from_str(yaml).map_err(|error| {
        let mut content = (1..).zip(yaml.lines()).filter(|(_, line)| !line.trim_start().starts_with('#'));
        if content.clone().all(|(_, line)| line.trim().is_empty()) {
            return format!("line 1: the file is empty; for no {list} of your own, write `{list}: []`");
        }
        let message = error.render_with_formatter(&UserMessageFormatter);
        match content.find(|(_, line)| line.contains('\u{a0}')) {
            Some((line, _)) => {
                format!("{message}\nline {line} has a no-break space, which YAML does not take for a space")
            }
            None => message,
        }
    })
}
