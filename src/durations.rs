//! Durations in flags.

use std::time::Duration;

/// A parser for a flag. The bounds are in seconds.
pub fn between(least: u64, most: u64) -> impl Fn(&str) -> Result<Duration, String> + Clone {
    let (least, most) = (Duration::from_secs(least), Duration::from_secs(most));
    move |text| match humantime::parse_duration(text) {
        Ok(duration) if (least..=most).contains(&duration) => Ok(duration),
        Ok(_) => Err(format!(
            "must be between {} and {}",
            humantime::format_duration(least),
            humantime::format_duration(most)
        )),
        Err(error) => Err(error.to_string()),
    }
}
