//! The CEL rules by which the API server refuses a policy. They use nothing newer than Kubernetes 1.28,
//! which has no `quantity()` for a new definition.

use serde_json::{Value, json};

const SIZE: &str = "^[0-9]{1,12}([.][0-9]{1,6})?[MGTPE]i?$";
const PERCENT: &str = "^[1-9][0-9]{0,2}%$";
const UNITS: &str = "{'M': 1e6, 'G': 1e9, 'T': 1e12, 'P': 1e15, 'E': 1e18, 'Mi': 1048576.0, 'Gi': 1073741824.0, \
                     'Ti': 1099511627776.0, 'Pi': 1125899906842624.0, 'Ei': 1152921504606846976.0}";

fn rule(rule: impl AsRef<str>, message: &str) -> Value {
    json!({"rule": rule.as_ref(), "message": message})
}

fn number(field: &str) -> String {
    format!("double({field}.find('[0-9.]+'))")
}

fn bytes(field: &str) -> String {
    format!("{} * {UNITS}[{field}.find('[A-Za-z]+')]", number(field))
}

fn is_size() -> String {
    format!("self.matches('{SIZE}') && {} > 0.0", number("self"))
}

pub fn size() -> Value {
    json!([rule(is_size(), "must be a size above zero with a unit, such as 500Gi or 2Ti")])
}

pub fn step() -> Value {
    let either = format!("self.matches('{PERCENT}') || ({})", is_size());
    json!([rule(either, "must be a size such as 20Gi, or a whole percentage such as 10%")])
}

pub fn duration() -> Value {
    let within = format!(
        "self.matches('^[1-9][0-9]*[hd]$') && {} * (self.endsWith('d') ? 24.0 : 1.0) <= 8760.0",
        number("self")
    );
    json!([rule(within, "must be whole hours or days up to a year, such as 36h or 7d")])
}

pub fn time_of_day() -> Value {
    json!([rule("self.matches('^([01]?[0-9]|2[0-3]):[0-5][0-9]$')", "must be a time of day such as 02:30")])
}

/// An unknown zone is an error in CEL, which refuses the object and names the zone.
pub fn time_zone() -> Value {
    let known = "self != '' && timestamp('2000-01-01T00:00:00Z').getHours(self) >= 0";
    json!([rule(known, "must be a time zone such as Europe/Berlin")])
}

pub fn window() -> Value {
    json!([rule("self.start != self.end", "start and end must differ")])
}

pub fn requirement() -> Value {
    json!([rule(
        "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
        "In and NotIn need values, and Exists and DoesNotExist take none"
    )])
}

pub fn spec() -> Value {
    let at_most = |small: &str, large: &str, form: &str, value: fn(&str) -> String| {
        let message = format!("{small} must not be above {large}");
        let (small, large) = (format!("self.{small}"), format!("self.{large}"));
        let comparable =
            format!("has({small}) && has({large}) && {small}.matches('{form}') && {large}.matches('{form}')");
        rule(format!("!({comparable}) || {} <= {}", value(&small), value(&large)), &message)
    };
    json!([
        at_most("minStep", "maxStep", PERCENT, number),
        at_most("minStep", "maxStep", SIZE, bytes),
        at_most("minStep", "maxSize", SIZE, bytes),
    ])
}
