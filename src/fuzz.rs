//! Seeded fuzzing of the parsers that are Headroom's own. `docs/security.md` says how to run it longer.

use std::panic::{AssertUnwindSafe, catch_unwind};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use fastrand::Rng;
use serde_json::json;

use crate::{
    grpc::page::Query,
    proto::ListPlansRequest,
    resize::{
        ebs::DiskId,
        objects::{Labels, Meta},
        owners::Owners,
        selector::Selector,
        size::Size,
        sources::Sources,
        typed::Typed,
    },
};

/// Pieces that mean something to one of the parsers, or that break careless string handling.
#[rustfmt::skip]
const PIECES: &[&str] = &[
    "0", "9", "99999999999999999999", "2147483647", "9223372036854775807", ".", "e", "E", "+", "-", "%", "i", "B", "Gi", "m",
    " ", "\n", "\t", "\0", "\u{1b}", "\u{a0}", "é", "İ", "٣", "🦀", ",", "=", "!", "(", ")", " in ", "/", "*", "?", "'", "\"",
    "{", "}", "[", "]", "{name}", "{number}", ": ", "- ", "&a ", "*a", "<<: ", "~", "#", "aws://", "vol-",
];

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name)
        .map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

fn mutate(random: &mut Rng, input: &mut Vec<u8>, examples: &[impl AsRef<[u8]>]) {
    let start = random.usize(..=input.len());
    let end = input.len().min(start + random.usize(..8));
    let (range, new) = match random.u8(..6) {
        0 => (start..end, Vec::new()),
        1 => (start..end.min(start + 1), vec![random.u8(..)]),
        2 => (start..start, input[start..end].repeat(random.usize(1..40))),
        3 => {
            let other = examples[random.usize(..examples.len())].as_ref();
            (start..input.len(), other[random.usize(..=other.len())..].to_vec())
        }
        4 => (start..end, PIECES[random.usize(..PIECES.len())].into()),
        _ => (start..start, PIECES[random.usize(..PIECES.len())].into()),
    };
    input.splice(range, new);
}

/// Tries the examples and then mutations of them. `check` says whether the parser took the input.
fn fuzz_bytes(rounds: u64, examples: &[impl AsRef<[u8]>], check: impl Fn(&[u8]) -> bool) {
    let mut random = Rng::with_seed(setting("FUZZ_SEED", 1));
    let rounds = rounds * setting("FUZZ_SCALE", 1);
    let mutants = (0..rounds).map(|_| {
        let mut input = examples[random.usize(..examples.len())].as_ref().to_vec();
        (0..random.u8(1..4)).for_each(|_| mutate(&mut random, &mut input, examples));
        input
    });
    let mut taken = 0;
    for input in examples.iter().map(|example| example.as_ref().to_vec()).chain(mutants) {
        let outcome = catch_unwind(AssertUnwindSafe(|| check(&input)));
        taken += u64::from(outcome.unwrap_or_else(|_| panic!("the input was \"{}\"", input.escape_ascii())));
    }
    assert!(
        taken > rounds / 100 && taken < rounds,
        "{taken} of {rounds} were taken, so one side goes untested"
    );
}

fn fuzz(rounds: u64, examples: &[impl AsRef<[u8]>], check: impl Fn(&str) -> bool) {
    fuzz_bytes(rounds, examples, |bytes| check(&String::from_utf8_lossy(bytes)));
}

#[test]
fn a_typed_size_is_refused_or_means_what_kubernetes_would_take_it_for() {
    let examples = [
        "150Gi",
        "1.5 TiB",
        "500gb",
        "+20Gi",
        "+12.5%",
        "1e12",
        "1181116006400m",
        "7.999Ei",
        "1e-2147483648",
    ];
    fuzz(20_000, &examples, |text| {
        let quantity = Size::from_quantity(text);
        let typed = match Typed::parse(text) {
            Ok(typed) => typed,
            Err(refusal) => {
                assert!(!refusal.message.contains(char::is_control));
                return false;
            }
        };
        for base in [Size::from_bytes(1), Size::from_gib(10), Size::MAX] {
            let Ok(size) = typed.resolve(base) else {
                assert!(typed.is_relative());
                continue;
            };
            assert_eq!(Size::from_quantity(&size.to_string()), Some(size));
            assert!(size > if typed.is_relative() { base } else { Size::ZERO });
            if let Some(quantity) = quantity.filter(|_| !typed.is_relative()) {
                assert!(size == quantity || size == quantity.round_up(Size::MI), "{size} for {quantity}");
            }
        }
        true
    });
}

#[test]
fn a_volume_id_that_is_taken_is_safe_in_an_ec2_filter() {
    let examples = [
        "vol-0a1b2c3d4e5f60718",
        "aws://eu-west-1a/vol-0a1b2c3d",
        "aws:///vol-1",
        "vol-*",
        "aws://a/b/vol-1",
    ];
    fuzz(20_000, &examples, |handle| {
        let Some(id) = DiskId::parse(handle) else { return false };
        let digits = id.as_str().strip_prefix("vol-").unwrap();
        assert!(!digits.is_empty() && digits.chars().all(|c| c.is_ascii_hexdigit()));
        assert!(handle == id.as_str() || handle.ends_with(&format!("/{id}")));
        true
    });
}

#[test]
fn a_label_selector_that_is_taken_keeps_its_meaning_beside_another() {
    let labels = Labels::from_iter([("team", "pay"), ("a.io/tier", "")]);
    fuzz(
        10_000,
        &["team=pay", "team!=web,a.io/tier", "team in (pay, web),!zone", "zone notin (a)"],
        |text| {
            let Ok(selector) = text.parse::<Selector>() else { return false };
            if !text.trim().is_empty() {
                let beside =
                    |other: &str| format!("{text},{other}").parse::<Selector>().unwrap().matches(&labels);
                assert_eq!((beside("team"), beside("!team")), (selector.matches(&labels), false));
            }
            true
        },
    );
}

#[test]
fn a_page_token_is_refused_or_is_one_for_this_query_alone() {
    let query =
        |namespace: &str| Query::of(&ListPlansRequest { namespace: namespace.into(), ..Default::default() });
    let (ours, other) = (query("a"), query("b"));
    let tokens =
        [["2026-01-02T03:04:05Z", "db"], ["", "é"]].map(|position| ours.token(position.map(String::from)));
    let check = |token: &str| {
        assert!(token.is_empty() || other.position::<2>(token).is_err());
        let Ok(Some(position)) = ours.position::<2>(token) else { return false };
        assert_eq!(ours.position(&ours.token(position.clone())).unwrap(), Some(position));
        true
    };
    fuzz(5_000, &tokens, check);
    fuzz_bytes(10_000, &tokens.map(|token| BASE64.decode(token).unwrap()), |bytes| {
        check(&BASE64.encode(bytes))
    });
}

#[test]
fn a_sources_file_is_refused_or_can_be_used() {
    let builtin = include_str!("resize/sources/builtin.yaml").split("\n  - name:").skip(1);
    let examples: Vec<_> = builtin.take(1).map(|source| format!("sources:\n  - name:{source}")).collect();
    let labels =
        json!({"kustomize.toolkit.fluxcd.io/name": "a", "kustomize.toolkit.fluxcd.io/namespace": "b"});
    let object = json!({"metadata": {"labels": labels}, "spec": {"force": true}});
    fuzz(300, &examples, |yaml| {
        let Ok(sources) = Sources::load(Some(yaml)) else { return false };
        for source in sources.of(&object) {
            source.force_in(&object);
            let path = source.unread_settings().unwrap_or_default();
            assert!(
                path.chars().all(|c| c.is_ascii_alphanumeric() || "./-".contains(c)) && !path.contains("/.")
            );
        }
        true
    });
}

#[test]
fn an_owners_file_is_refused_or_can_be_used() {
    let builtin = include_str!("resize/owners/builtin.yaml").split("\n  - operator:").skip(1);
    let mut examples: Vec<_> = builtin.map(|owner| format!("owners:\n  - operator:{owner}")).collect();
    examples.push(format!("owners: {}", "[".repeat(5_000)));
    let aliases = (1..30).map(|n| format!("&a{n} [*a{0}, *a{0}]", n - 1)).collect::<Vec<_>>().join(", ");
    examples.push(format!("owners: [{{pause: {{field: a, value: [&a0 x, {aliases}]}}}}]"));

    let storage = json!({"size": "1Gi", "volumes": [{"id": 0, "size": "2Gi"}, {"id": null}, 7]});
    let resource = json!({"spec": {"volume": storage, "storage": storage, "tablespaces": [{"name": "a", "storage": storage}]}});
    let labels = Labels::from_iter([("cnpg.io/cluster", "db"), ("cluster-name", "é")]);
    fuzz(300, &examples, |yaml| {
        let owners = match Owners::load(Some(yaml)) {
            Ok(owners) => owners,
            Err(cause) => {
                assert!(!cause.is_empty());
                return false;
            }
        };
        owners.recognise(&[&labels], &[]);
        for (_, definition) in owners.iter() {
            // It goes into URLs.
            assert!(definition.group.chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c)));
            for slot in definition.read(Meta { name: "db".into(), ..Meta::default() }, &resource).slots {
                slot.takes("data-0-kafka-db-12", Some(&labels));
                assert!(
                    slot.field.is_none_or(|field| resource.pointer(&field.pointer) == Some(&field.value))
                );
            }
        }
        true
    });
}
