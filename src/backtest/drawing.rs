//! Use and size over time, in ASCII.

use super::{replay::Asked, series::Series};
use crate::{resize::size::Size, units};

const HEIGHT: usize = 14;
const LABEL: usize = 9;

/// Each column shows the highest use in its time, so that no peak is lost.
pub fn draw(series: &Series, first: Size, growths: &[Asked], width: usize) -> String {
    let columns = width.saturating_sub(LABEL + 2).clamp(20, 200);
    let column_of = |second: i64| (second * (columns as i64 - 1) / series.seconds().max(1)) as usize;
    let size_at = |second: i64| {
        let usable = &growths[..growths.partition_point(|growth| growth.usable_at() <= second)];
        usable.last().map_or(first, |growth| growth.to).bytes() as u64
    };
    // Each column's use and size, and whether the disk was full.
    let mut cells = vec![(0, 0, false); columns];
    for (index, row) in series.rows.iter().enumerate() {
        let (from, size) = (column_of(row.second), size_at(row.second));
        let to = series.rows.get(index + 1).map_or(0, |next| column_of(next.second)).max(from + 1);
        for cell in &mut cells[from..to] {
            *cell = (cell.0.max(row.used), size, cell.2 || row.used >= size);
        }
    }

    let top = cells.iter().map(|&(used, size, _)| used.max(size)).max().unwrap_or(1) as f64;
    let height = |bytes: u64| (bytes as f64 / top * HEIGHT as f64).round() as usize;
    let mut lines: Vec<_> = (1..=HEIGHT)
        .rev()
        .map(|level| {
            let marks = cells.iter().map(|&(used, size, full)| match height(size).max(1) {
                ceiling if full && (ceiling..=height(used).max(ceiling)).contains(&level) => '!',
                ceiling if level == ceiling => '-',
                _ if level <= height(used) => '#',
                _ => ' ',
            });
            let is_labelled = level % (HEIGHT / 2) == 0;
            let label = if is_labelled {
                units::rounded((top * level as f64 / HEIGHT as f64) as i64)
            } else {
                String::new()
            };
            format!("{label:>LABEL$} |{}", marks.collect::<String>()).trim_end().to_owned()
        })
        .collect();

    let mut axis = vec!['-'; columns];
    growths.iter().for_each(|growth| axis[column_of(growth.second)] = '^');
    lines.push(format!("{:>LABEL$} +{}", 0, String::from_iter(axis)));
    lines.push(format!("{:LABEL$}  0{:>2$}", "", units::span(series.seconds()), columns - 1));
    lines.push(format!("{:LABEL$}  # use   - size   ^ growth   ! full", ""));
    lines.join("\n")
}
