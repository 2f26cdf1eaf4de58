//! The service speaks of the API's fields and methods, which the plugin's user knows as flags and commands.

pub fn in_plugin_words(message: &str) -> String {
    const WORDS: [(&str, &str); 18] = [
        ("attributes_class", "--attributes-class"),
        ("min_used_percent", "--min-used"),
        ("ListBatches", "kubectl headroom batch list"),
        ("allow_large_growth", "--allow-large-growth"),
        ("claims_only", "--claims-only"),
        ("override_gitops", "--override-gitops"),
        ("override_source", "--override-source"),
        ("request_id", "--request-id"),
        ("validate_only", "--dry-run"),
        ("label_selector", "--selector"),
        ("set replace", "set --replace"),
        ("with replace set", "with replace"),
        ("with replace", "with --replace"),
        ("leave out claim,", "leave out --claim,"),
        ("set volume to", "set --volume to"),
        ("set kind and cluster to", "name"),
        ("ListClusters", "kubectl headroom list"),
        ("ListPlans", "kubectl headroom plans"),
    ];
    WORDS.iter().fold(message.to_owned(), |message, (api, plugin)| message.replace(api, plugin))
}
