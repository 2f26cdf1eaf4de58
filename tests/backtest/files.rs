//! Usage files as people save them.

use jiff::Timestamp;

use crate::{GI, backtest, csv, growths};

const SIZES: [&str; 4] = ["--size", "100Gi", "--max-size", "1Ti"];
/// 13 January 2026, so that the day cannot be a month.
const START: i64 = 1_768_262_400;

/// Seconds and GiB, at irregular steps and with a gap of a day.
fn rows() -> impl DoubleEndedIterator<Item = (i64, f64)> {
    (0..40i32).map(|row| (i64::from(row * 3600 + row % 3 * 600 + row / 30 * 86_400), 80.5 + f64::from(row)))
}

fn file(header: &str, row: impl Fn(i64, f64) -> String) -> String {
    rows().fold(format!("{header}\n"), |text, (second, gib)| text + &row(second, gib) + "\n")
}

fn date(format: &str, second: i64) -> String {
    Timestamp::from_second(START + second).unwrap().strftime(format).to_string()
}

fn bytes(gib: f64) -> u64 {
    (gib * GI as f64) as u64
}

fn grouped(gib: f64, mark: &str) -> String {
    let groups = [1_000_000, 1000, 1].map(|unit| format!("{mark}{:03}", bytes(gib) / unit % 1000));
    format!("{}{}", bytes(gib) / 1_000_000_000, groups.concat())
}

#[test]
fn every_spelling_gives_the_same_report() {
    let clean = csv(rows().map(|(second, gib)| (second as u64, bytes(gib))));
    let expected = backtest(&clean, &SIZES).unwrap();
    assert!(growths(&expected).len() > 2);

    let comma = |gib: f64| gib.to_string().replace('.', ",");
    let mut files = vec![
        clean.replace('\n', "\r"),
        clean.replace(',', "\t").replace('\n', "\t\r\n\r\n"),
        clean.lines().rev().collect::<Vec<_>>().join("\n"),
        format!("\u{feff}Disk use, orders-db\nExported,2026-01-31\n,\n{clean}Total,5\n# the end, 2026\n"),
        format!("{clean}{clean}1,\n2,NaN\n3,n/a\n0,1\n"),
        clean.replacen('\n', &format!("\n{}", "-60,\n".repeat(500)), 1),
        file("Seconds,GiB used", |second, gib| format!("{second},{gib}")),
        file("sep=;\nSeconds;Used (GiB)", |second, gib| format!("{second};{}", comma(gib))),
        file("seconds;used_bytes", |second, gib| format!("{second};{}", grouped(gib, "."))),
        file("seconds,used_bytes", |second, gib| format!("{second}.0,\"{}\"", grouped(gib, ","))),
        file("seconds;used_bytes", |second, gib| format!("{second};{}", grouped(gib, "\u{202f}"))),
        file(",size_bytes,usedBytes,minutes", |second, gib| {
            format!("7,{GI},{:e},{}", bytes(gib), second / 60)
        }),
        file("Time,db", |second, gib| format!("{},{} MiB", (START + second) * 1000, gib * 1024.0)),
        file("Time,db", |second, gib| format!("{},{gib}gi", START + second)),
        file("Date,used_gib", |second, gib| format!("{},{gib}", 46_035.0 + second as f64 / 86_400.0)),
        file("Date;Time;Used", |second, gib| {
            format!("{};{} GiB", date("%d.%m.%Y;%H:%M", second), comma(gib))
        }),
        file("Time,db", |second, gib| format!("{}+05:30,{gib} GiB", date("%FT%T", second + 19_800))),
    ];
    for format in
        ["%F %T", "%FT%TZ", "%F %T.000 UTC", "%d/%m/%Y %H:%M", "%-m/%-d/%y %-I:%M %p", "%b %-d, %Y, %T"]
    {
        files.push(file("\"Time\",\"db\"", |second, gib| format!("\"{}\",{gib} GiB", date(format, second))));
    }
    for file in files {
        assert_eq!(backtest(&file, &SIZES), Ok(expected.clone()), "{file}");
    }
    let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(backtest(utf16, &SIZES), Ok(expected.clone()));

    let replicas = file("Time,db-0,db-1", |second, gib| format!("{second},1 GiB,{gib} GiB"));
    assert_eq!(
        backtest(replicas, &[&SIZES[..], &["--column", "db-0", "--column", "DB-1"]].concat()),
        Ok(expected)
    );
}

#[test]
fn what_could_mean_two_things_is_refused_with_the_flag_that_settles_it() {
    for (file, flag, value, second) in [
        ("time;used\n0;1 GiB\n60;95,125 GiB", "--decimal-mark", "comma", 60),
        ("time,used\n01/02/2026,1Gi\n01/03/2026,95Gi", "--date-order", "month-first", 86_400),
        ("time,used\n01/02/2026,1Gi\n01/03/2026,95Gi", "--date-order", "day-first", 28 * 86_400),
        ("time,a,b\n0,95Gi,1Gi\n60,1Gi,95Gi", "--column", "b", 60),
    ] {
        let error = backtest(file, &SIZES).unwrap_err();
        assert!(error.contains(flag), "{error}");
        assert_eq!(growths(&backtest(file, &[&SIZES[..], &[flag, value]].concat()).unwrap())[0].0, second);
    }
}

#[test]
fn a_mistake_is_named_with_its_line() {
    for (rows, named) in [
        ("", "no row"),
        ("0,lots\n60,5Gi\n120,5Gi", "line 2: \"lots\""),
        ("0,5Gi", "at least two times"),
        ("0,5Gi\n\n60,lots", "line 4: \"lots\" is not an amount"),
        ("0,5Gi\n60,-5Gi", "is negative"),
        ("0,5Gi\n60,1e999", "line 3"),
        ("0,5Gi\n60,1e30", "more than any disk"),
        ("0,5Gi\n1 May,5Gi", "line 3: \"1 May\""),
        ("2026-02-28,5Gi\n2026-02-30,5Gi", "line 3: \"2026-02-30\" is not a time"),
        ("0,5Gi\n1e300,5Gi", "check their unit"),
        ("0,85%\n60,86%", "percentage"),
        ("0,12.5\n60,13.5", "put its unit in the heading"),
        ("0,1,234,567\n60,1,234,568", "more cells than the table has columns"),
        ("0,5Gi\n60,\u{1b}[2J", "\\u{1b}[2J"),
    ] {
        let error = backtest(format!("seconds,used_bytes\n{rows}"), &SIZES).unwrap_err();
        assert!(error.contains(named), "{rows}: {error}");
    }
    assert!(backtest(vec![b'0'; 65 << 20], &SIZES).unwrap_err().contains("larger than 64 MiB"));
}
