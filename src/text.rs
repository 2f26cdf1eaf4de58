//! Characters that a reader cannot see. Events, annotations and drivers' errors are written by
//! others, and could use them to steer a terminal or to make a message read differently.

/// Replaces each control character, and each character that Unicode leaves invisible, with what
/// `spell` makes of it.
pub fn replace_invisible(text: &str, spell: impl Fn(char) -> String) -> String {
    let mut safe = String::with_capacity(text.len());
    let mut last_kept: Option<char> = None;
    for c in text.chars() {
        // Emoji and several scripts are spelled with joiners, so one that follows such a letter stays.
        let joins = matches!(c, '\u{200c}' | '\u{200d}' | '\u{fe0f}')
            && last_kept.is_some_and(|last| {
                !last.is_ascii() && !matches!(last, '\u{200c}' | '\u{200d}') && last != c
            });
        last_kept = (joins || !is_invisible(c)).then_some(c);
        match last_kept {
            Some(c) => safe.push(c),
            None => safe.push_str(&spell(c)),
        }
    }
    safe
}

/// Controls, line separators, and the code points that Unicode calls "default ignorable", which
/// include every one that changes the direction of text.
fn is_invisible(c: char) -> bool {
    c.is_control()
        || matches!(
            u32::from(c),
            0xad | 0x34f | 0x61c | 0x115f | 0x1160 | 0x17b4 | 0x17b5 | 0x180b..=0x180f | 0x200b..=0x200f
                | 0x2028..=0x202e | 0x2060..=0x206f | 0x3164 | 0xfe00..=0xfe0f | 0xfeff | 0xffa0
                | 0xfff0..=0xfffb | 0xfffe | 0xffff | 0x1bca0..=0x1bca3 | 0x1d173..=0x1d17a
                | 0xe0000..=0xe0fff
        )
}

#[cfg(test)]
mod tests {
    fn marked(text: &str) -> String {
        super::replace_invisible(text, |_| "?".to_owned())
    }

    #[test]
    fn what_cannot_be_seen_is_replaced() {
        for c in
            "\0\u{1b}\u{85}\u{ad}\u{61c}\u{200b}\u{200d}\u{200f}\u{202e}\u{2066}\u{feff}\u{e0041}".chars()
        {
            assert_eq!(marked(&format!("a{c}b")), "a?b", "{c:?}");
        }
        assert_eq!(marked("é\u{200d}\u{200c}\u{200d}"), "é\u{200d}??");
    }

    #[test]
    fn other_scripts_and_emoji_keep_their_spelling() {
        for text in ["磁盘已满", "דיסק מלא", "می\u{200c}شود", "⚠\u{fe0f} ❤\u{fe0f}\u{200d}🔥"]
        {
            assert_eq!(marked(text), text);
        }
    }
}
