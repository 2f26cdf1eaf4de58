//! Text for a terminal or a pipe. A pipe gets no colour, no wrapping and only ASCII of our own.

use std::{
    env,
    io::{self, Write},
};

use console::{Style, Term, TermTarget, measure_text_width};

use super::failure::{Exit, Failure};

#[derive(Clone)]
pub struct Screen {
    pub term: Term,
    color: bool,
    unicode: bool,
}

impl Screen {
    pub fn stdout() -> Self {
        Self::on(Term::stdout())
    }

    pub fn stderr() -> Self {
        Self::on(Term::stderr())
    }

    fn on(term: Term) -> Self {
        let set = |name: &str| env::var(name).ok().filter(|value| !value.is_empty());
        let capable = term.is_term() && !console::is_dumb();
        let locale = ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().find_map(set).unwrap_or_default();
        let unicode = capable && locale.to_lowercase().replace('-', "").contains("utf8");
        Self { term, color: capable && set("NO_COLOR").is_none(), unicode }
    }

    /// Whether lines can be redrawn.
    pub fn is_live(&self) -> bool {
        self.term.is_term() && !console::is_dumb()
    }

    fn write(&self, text: &str) -> io::Result<()> {
        match self.term.target() {
            TermTarget::Stdout => writeln!(io::stdout(), "{text}"),
            _ => writeln!(io::stderr(), "{text}"),
        }
    }

    /// Writes commentary. A reader that went away must not stop a resize.
    pub fn say(&self, text: &str) {
        let _ = self.write(text);
    }

    /// Writes what the command was run for. `| head` is no error; a full disk is.
    pub fn result(&self, text: &str) -> Result<(), Failure> {
        match self.write(text) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                Err(Failure::caused(Exit::Error, "cannot write the output", &error))
            }
            _ => Ok(()),
        }
    }

    pub fn paint(&self, text: &str, style: Style) -> String {
        if text.is_empty() {
            String::new()
        } else {
            style.force_styling(self.color).apply_to(text).to_string()
        }
    }

    pub fn symbol(&self, unicode: &'static str, ascii: &'static str) -> &'static str {
        if self.unicode { unicode } else { ascii }
    }

    pub fn bar(&self, filled: usize, length: usize) -> String {
        let filled = filled.min(length);
        self.symbol("█", "#").repeat(filled) + &self.symbol("░", ".").repeat(length - filled)
    }

    /// `prefix` and then `text`, broken at spaces to fit and indented under itself.
    pub fn wrap(&self, prefix: &str, text: &str) -> String {
        let width = self.term.size_checked().map_or(usize::MAX, |(_, columns)| columns.into());
        wrap(prefix, text, width)
    }

    /// Columns as kubectl lays them out. Cells must be plain text on one line.
    pub fn table(&self, header: Option<&[&str]>, rows: Vec<(Style, Vec<String>)>) -> String {
        let mut table = comfy_table::Table::new();
        table.load_style(comfy_table::presets::NOTHING);
        let header = header.map(|names| (Style::new(), names.iter().map(ToString::to_string).collect()));
        let (styles, cells): (Vec<_>, Vec<_>) = header.into_iter().chain(rows).unzip();
        table.add_rows(cells);

        // A narrow gap is better than a row that the terminal folds.
        let widths = table.column_max_content_widths();
        let roomy = widths.iter().map(|&width| usize::from(width) + 3).sum::<usize>().saturating_sub(3);
        let cramped = self.term.size_checked().is_some_and(|(_, columns)| roomy > columns.into());
        for column in table.column_iter_mut() {
            column.set_padding((0, if cramped { 2 } else { 3 }));
        }
        let lines = table.lines().zip(styles).map(|(line, style)| self.paint(line.trim_end(), style));
        lines.collect::<Vec<_>>().join("\n")
    }
}

/// Lines on a terminal that can be drawn again in place.
///
/// The cursor rests at the start of the line below them. Progress-bar crates leave it in the last
/// column, where the echo of a Ctrl-C wraps and the next redraw misses by a line.
pub struct Canvas {
    screen: Screen,
    rows: usize,
}

impl Canvas {
    pub fn on(screen: Screen) -> Self {
        Self { screen, rows: 0 }
    }

    /// Lines that do not fit the terminal's height are left out, since the cursor cannot reach them again.
    pub fn draw(&mut self, text: &str) {
        let (height, width) = self.screen.term.size();
        let mut out =
            if self.rows > 0 { format!("\r\x1b[{}A\x1b[J", self.rows) } else { "\r\x1b[J".to_owned() };
        self.rows = 0;
        for line in text.lines() {
            let rows = measure_text_width(line).div_ceil(usize::from(width).max(1)).max(1);
            if self.rows + rows >= height.into() {
                break;
            }
            self.rows += rows;
            out.extend([line, "\n"]);
        }
        let _ = self.screen.term.write_str(&out);
    }
}

fn wrap(prefix: &str, text: &str, width: usize) -> String {
    let indent = measure_text_width(prefix);
    let (mut wrapped, mut column) = (prefix.to_owned(), indent);
    // A command in backticks counts as one word, so that it can be pasted.
    let mut in_command = false;
    let is_break = |c: char| {
        in_command ^= c == '`';
        c == ' ' && !in_command
    };
    for word in text.split(is_break).filter(|word| !word.is_empty()) {
        let length = measure_text_width(word);
        if column > indent && column + 1 + length > width {
            wrapped.push_str(&format!("\n{:indent$}", ""));
            column = indent;
        } else if column > indent {
            wrapped.push(' ');
            column += 1;
        }
        wrapped.push_str(word);
        column += length;
    }
    wrapped
}

#[cfg(test)]
mod tests {
    #[test]
    fn wrapping_indents_and_never_splits_a_name() {
        let wrapped = super::wrap("- ", "raise it in pgdata-orders-db-0 now", 10);
        assert_eq!(wrapped, "- raise it\n  in\n  pgdata-orders-db-0\n  now");
    }

    #[test]
    fn wrapping_never_splits_a_command() {
        assert_eq!(super::wrap("", "run `kubectl get pv` now", 10), "run\n`kubectl get pv`\nnow");
    }
}
