//! The names of Kubernetes objects.

/// Whether an object could have this name, so that it is safe in a URL's path, a selector or a command.
/// Annotations and Prometheus's labels, for two, can hold anything.
pub fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.len() <= 253
        && text.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-' | '.'))
}
