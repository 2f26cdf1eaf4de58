//! Two habits from kubectl that clap does not have: any flag may come before the command, and a
//! switch may be written `--flag=true` or `--flag=false`.

use std::ffi::OsString;

use clap::{Arg, CommandFactory};

use super::args::Cli;

/// Rewrites the words that follow the program's name.
pub fn as_clap_takes(words: Vec<OsString>) -> Vec<OsString> {
    let cli = Cli::command();
    let flags = || cli.get_arguments().chain(cli.get_subcommands().flat_map(clap::Command::get_arguments));
    let flag = |word: &str| {
        flags().find(|flag| match word.strip_prefix("--") {
            Some(long) => flag.get_long() == Some(long),
            None => flag.get_short().is_some_and(|short| word == format!("-{short}")),
        })
    };
    let is_switch = |flag: &Arg| !flag.get_action().takes_values();

    let (mut rewritten, mut has_command) = (Vec::<OsString>::new(), false);
    let mut words = words.into_iter();
    while let Some(word) = words.next() {
        let text = word.to_string_lossy().into_owned();
        match text.split_once('=') {
            Some((name, "true")) if flag(name).is_some_and(is_switch) => rewritten.push(name.into()),
            Some((name, "false")) if flag(name).is_some_and(is_switch) => {
                rewritten.retain(|earlier| earlier.to_str().and_then(flag) != flag(name));
            }
            _ if !has_command && !text.starts_with('-') => {
                rewritten.insert(0, word);
                has_command = true;
            }
            _ => {
                rewritten.push(word);
                if flag(&text).is_some_and(|flag| !is_switch(flag) && !flag.is_require_equals_set()) {
                    rewritten.extend(words.next());
                }
            }
        }
    }
    rewritten
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_command_comes_first_and_a_switch_loses_its_value() {
        for (typed, expected) in [
            ("-A list", "list -A"),
            ("-n list -l a=true plans", "plans -n list -l a=true"),
            ("--dry-run --reason resize resize db 1Gi", "resize --dry-run --reason resize db 1Gi"),
            ("resize db 1Gi -y --replace=true --yes=false", "resize db 1Gi --replace"),
            ("resize db 1Gi --reason=false", "resize db 1Gi --reason=false"),
        ] {
            let rewritten = super::as_clap_takes(typed.split(' ').map(Into::into).collect());
            assert_eq!(rewritten, expected.split(' ').collect::<Vec<_>>(), "{typed}");
        }
    }
}
