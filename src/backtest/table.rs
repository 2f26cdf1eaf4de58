//! Finds the table in a usage file, and in it the column of times and those of use.

use super::cells::{is_amount, is_gap, words};
use crate::resize::reason::{plain, some_of};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// The table must begin within this many lines.
const PREAMBLE: usize = 200;
const MOST_COLUMNS: usize = 1000;
const MOST_ROWS: usize = 1_000_000;
const TIME_WORDS: [&str; 10] =
    ["seconds", "second", "time", "timestamp", "date", "datetime", "epoch", "minutes", "hours", "days"];

pub struct Line {
    pub number: u64,
    pub time: String,
    /// A cell for each of [`Table::use_headings`].
    pub amounts: Vec<String>,
}

pub struct Table {
    pub separator: u8,
    pub time_heading: String,
    pub use_headings: Vec<String>,
    pub lines: Vec<Line>,
    /// The numbers of the lines in the table that have no time or no figure, such as a total.
    pub skipped: Vec<u64>,
}

type Record = (u64, Vec<String>);

fn records(text: &str, separator: u8) -> impl Iterator<Item = Record> {
    let mut reader = csv::ReaderBuilder::new();
    let reader = reader.has_headers(false).flexible(true).delimiter(separator).from_reader(text.as_bytes());
    // The reader counts the empty lines before a record as its start.
    let line = move |at: &csv::Position| {
        at.line() + text.bytes().skip(at.byte() as usize).take_while(|&byte| byte == b'\n').count() as u64
    };
    reader.into_records().map_while(Result::ok).map(move |record| {
        let cells = record.iter().take(MOST_COLUMNS + 1).map(|cell| cell.trim().trim_matches('"').to_owned());
        (record.position().map_or(0, line), cells.collect())
    })
}

fn has_digit(cell: &str) -> bool {
    cell.contains(char::is_numeric)
}

/// Whether a cell could be a number or a date.
fn is_figure(cell: &str) -> bool {
    let letters = cell.chars().filter(|c| c.is_alphabetic()).count();
    has_digit(cell)
        && (is_amount(cell) || letters <= 11 && cell.chars().filter(char::is_ascii_digit).count() >= 4)
}

fn is_data(cells: &[String]) -> bool {
    cells.iter().filter(|cell| is_figure(cell)).count() >= 2 && cells.iter().any(|cell| is_amount(cell))
}

fn has_only_time(cells: &[String]) -> bool {
    matches!(cells, [time, rest @ ..] if !rest.is_empty() && is_figure(time) && rest.iter().all(|cell| is_gap(cell)))
}

fn is_header(cells: &[String]) -> bool {
    let mut filled = cells.iter().filter(|cell| !is_gap(cell));
    filled.next().is_some_and(|cell| !is_figure(cell)) && filled.any(|cell| !is_amount(cell))
}

fn names_time(heading: &str) -> bool {
    words(heading).iter().any(|word| TIME_WORDS.contains(&word.as_str()))
}

impl Table {
    /// `wanted` are the headings of the columns of use, if the user named them.
    pub fn find(text: &str, wanted: &[String]) -> Result<Self, String> {
        let text = &text.replace("\r\n", "\n").replace('\r', "\n");
        // An export can begin long before its first figure.
        let top = |separator| -> Vec<Record> {
            records(text, separator).filter(|(_, cells)| !has_only_time(cells)).take(PREAMBLE).collect()
        };
        // A comma also occurs in numbers, so of two separators that do as well, the other wins.
        let rows = |&separator: &u8| top(separator).iter().filter(|(_, cells)| is_data(cells)).count();
        let separator = SEPARATORS.into_iter().max_by_key(rows).unwrap_or(b',');
        let (numbers, top): (Vec<_>, Vec<_>) = top(separator).into_iter().unzip();
        let first = top.iter().position(|cells| is_data(cells)).ok_or(format!(
            "no row in its first {PREAMBLE} has a time and an amount; it should be CSV such as seconds,used_bytes"
        ))?;
        if top[first].len() > MOST_COLUMNS {
            return Err(format!("it has more than {MOST_COLUMNS} columns"));
        }

        let headers = || (0..first).rev().filter(|&row| is_header(&top[row]));
        let header = headers().take(2).find(|&row| top[row].iter().any(|cell| names_time(cell)));
        let header = header.or(headers().next());
        // A first row with a mistake in it is no title, so the table begins right below its header.
        let begins = header.map_or(numbers[first], |row| numbers[row] + 1);
        let header = header.map(|row| &top[row]);
        let heading = |column: usize| header.and_then(|cells| cells.get(column)).map_or("", String::as_str);
        let holds = |column: &usize, test: fn(&str) -> bool| {
            top[first..]
                .iter()
                .filter(|cells| is_data(cells))
                .any(|cells| cells.get(*column).is_some_and(|it| test(it)))
        };
        let width = top[first..].iter().chain(header).map(Vec::len).max().unwrap_or(0);
        let figures: Vec<_> = (0..width).filter(|column| holds(column, is_figure)).collect();

        let time = figures.iter().find(|&&column| names_time(heading(column)));
        let time = time.or(figures.iter().find(|column| !holds(column, is_amount))).or(figures.first());
        let time = time.copied().unwrap_or(0);
        let clock =
            Some(time + 1).filter(|column| holds(column, |cell| cell.find(':').is_some_and(|at| at <= 2)));
        // A replica that came later has no figures in the first rows.
        let may_be_use = |column: &usize| {
            holds(column, is_amount) || !heading(*column).is_empty() && !holds(column, |it| !is_gap(it))
        };
        let others: Vec<_> = (0..width).filter(|&column| column != time).filter(may_be_use).collect();
        let uses = choose(&others, &heading, wanted)?;

        let mut table = Self {
            separator,
            time_heading: heading(time).into(),
            use_headings: uses.iter().map(|&column| heading(column).into()).collect(),
            lines: Vec::new(),
            skipped: Vec::new(),
        };
        let width = header.map_or(top[first].len(), Vec::len);
        for (number, cells) in records(text, separator).filter(|&(number, _)| number >= begins) {
            let cell = |column: usize| cells.get(column).cloned().unwrap_or_default();
            let amounts: Vec<_> = uses.iter().map(|&column| cell(column)).collect();
            if !has_digit(&cell(time))
                || cell(time).starts_with('#')
                || amounts.iter().all(|cell| is_gap(cell))
            {
                table.skipped.extend(cells.iter().any(|cell| !cell.is_empty()).then_some(number));
            } else if cells.iter().skip(width).any(|cell| is_amount(cell)) {
                return Err(format!(
                    "line {number} has more cells than the table has columns; quote a number that holds a comma"
                ));
            } else if table.lines.len() == MOST_ROWS {
                return Err(format!("it has more than {MOST_ROWS} rows; export it with a longer step"));
            } else {
                let time =
                    clock.map_or_else(|| cell(time), |clock| format!("{} {}", cell(time), cell(clock)));
                table.lines.push(Line { number, time, amounts });
            }
        }
        Ok(table)
    }
}

fn choose<'a>(
    columns: &[usize],
    heading: &impl Fn(usize) -> &'a str,
    wanted: &[String],
) -> Result<Vec<usize>, String> {
    let names = || some_of(columns.iter().map(|&column| format!("{:?}", plain(heading(column)))));
    if !wanted.is_empty() {
        let find = |name: &String| {
            let found =
                columns.iter().find(|&&column| heading(column).to_lowercase() == name.trim().to_lowercase());
            found.copied().ok_or_else(|| format!("it has no column {name:?} of amounts, only {}", names()))
        };
        return wanted.iter().map(find).collect();
    }
    let says_used = |&column: &usize| {
        let words = words(heading(column));
        words.iter().any(|word| word == "used" || word == "usage")
            && !words.iter().any(|word| word == "%" || word == "inodes")
    };
    let used: Vec<_> = columns.iter().copied().filter(says_used).collect();
    match (columns, &used[..]) {
        ([only], _) | (_, [only]) => Ok(vec![*only]),
        ([], _) => Err("it has no column of amounts beside the times".into()),
        _ if columns.iter().all(|&column| heading(column).is_empty()) => Err(
            "it has several columns of amounts and no headings; add a first line such as seconds,used_bytes"
                .into(),
        ),
        _ => Err(format!(
            "it has several columns of amounts ({}); name that of use with --column, once for each replica",
            names()
        )),
    }
}
