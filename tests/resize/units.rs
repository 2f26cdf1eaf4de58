//! Sizes are compared as bytes, however they are spelt or rounded.

use sandbox::{Claim, Class, GI, MI, StatefulSet, bytes_at, notice, proto::PlanState, reason};
use tonic::Code;

use crate::*;

async fn with_db_on(class: Class, size: &str) -> (Scenario, Service) {
    let s = scenario().await;
    let class = s.class(class).await;
    s.statefulset(StatefulSet::new("db").template(Claim::new("data", size).class(&class))).await;
    let service = s.serve().await;
    (s, service)
}

#[tokio::test]
async fn a_decimal_size_is_reached_exactly_and_asked_for_once() {
    let (s, service) = with_db_on(Class::new("exact"), "5G").await;
    let plan = service.succeeded(&service.resize("db", "6G").await).await;
    assert_eq!((&*plan.target_size, plan.target_bytes), ("6G", 6_000_000_000));
    assert_claims(&s, &["data-db-0"], "6G").await;
    assert_eq!(changes(&s).await.iter().filter(|change| change.ends_with("data-db-0")).count(), 1);
}

#[tokio::test]
async fn a_disk_that_was_rounded_up_to_the_target_stays_and_its_template_follows() {
    let (s, service) = with_db_on(Class::new("rounding").whole_gib(), "1500Mi").await;
    s.resizer("*", sandbox::Resizer::Absent);
    service.succeeded(&service.resize("db", "2Gi").await).await;
    assert_eq!((s.declared("db", "data").await, s.capacity("data-db-0").await), (2 * GI, 2 * GI));
}

#[tokio::test]
async fn a_driver_that_rounds_the_target_up_still_lets_the_plan_end() {
    let (s, service) = with_db_on(Class::new("rounding").whole_gib(), "1Gi").await;
    service.succeeded(&service.resize("db", "1500Mi").await).await;
    assert_eq!((s.declared("db", "data").await, s.requested("data-db-0").await), (1500 * MI, 1500 * MI));
}

#[tokio::test]
async fn a_decimal_size_is_shown_in_gi_when_it_grows_and_when_it_would_shrink() {
    let s = scenario().await;
    s.claim(Claim::new("smaller", "400Gi")).await;
    s.claim(Claim::new("larger", "480Gi")).await;
    let service = s.serve().await;
    let plan = service.accepted(dry(service.request("smaller", "500G"))).await;
    assert_mentions(notice(&plan, "DECIMAL_SIZE"), &["465.66Gi"]);
    let request = service.request("larger", "500G");
    let message = service.refused(request, Code::FailedPrecondition, "SHRINK_NOT_SUPPORTED").await;
    assert_mentions(&message, &["465.66Gi", "480Gi"]);
    assert_untouched(&s, &service).await;
}

#[tokio::test]
async fn a_target_below_the_providers_minimum_is_a_shrink_and_the_minimum_itself_needs_no_growth() {
    let (s, service) = with_db_on(Class::new("ten-or-more").minimum("10Gi"), "1Gi").await;
    s.resizer("*", sandbox::Resizer::Absent);
    let message =
        service.refused(service.request("db", "2Gi"), Code::FailedPrecondition, "SHRINK_NOT_SUPPORTED").await;
    assert_mentions(&message, &["10Gi"]);
    assert_untouched(&s, &service).await;

    service.succeeded(&service.resize("db", "10Gi").await).await;
    assert_eq!(s.declared("db", "data").await, 10 * GI);
}

#[tokio::test]
async fn the_present_size_in_another_spelling_is_nothing_to_do() {
    let s = with_db(2).await;
    let service = s.serve().await;
    let plan = service.resize("db", "10240Mi").await;
    assert_eq!(plan.state(), PlanState::Succeeded);
    notice(&plan, "NOTHING_TO_DO");
    assert_eq!(service.plan(&plan.id).await.state(), PlanState::Succeeded);
    assert!(service.terminate().await.success());
    assert!(s.writes().await.is_empty());
}

#[tokio::test]
async fn sizes_may_be_typed_as_people_type_them_and_count_from_the_largest_capacity() {
    let s = with_db(2).await;
    raise_by_hand(&s, "data-db-1", "20Gi").await;
    await_capacity(&s, "data-db-1", "20Gi").await;
    let service = s.serve().await;
    for (typed, target) in [
        ("50GiB", "50Gi"),
        ("50 Gi", "50Gi"),
        ("50gi", "50Gi"),
        ("50GB", "50G"),
        ("50gb", "50G"),
        ("20.1Gi", "20583Mi"),
        ("+20Gi", "40Gi"),
        ("+10G", "30Gi"),
        ("+25%", "25Gi"),
        ("+1%", "21Gi"),
    ] {
        let plan = service.accepted(dry(with_id("preview", service.request("db", typed)))).await;
        assert_eq!((&*plan.target_size, plan.target_bytes), (target, bytes(target)), "{typed}");
    }
}

/// Mostly well-formed quantities, and some that are one slip away from it.
fn generate(random: &mut fastrand::Rng) -> String {
    const SUFFIXES: &[&str] = &[
        "Ki", "Mi", "Gi", "Ti", "Pi", "Ei", "k", "M", "G", "T", "P", "E", "e3", "E6", "e+7", "e9", "e12",
        "e1.5", "e3Gi", "Gii", "Zi", "..Gi",
    ];
    let digits = random.u32(1..8);
    let whole = random.u64(..10u64.pow(digits));
    let suffix = SUFFIXES[random.usize(..SUFFIXES.len())];
    match random.u8(..8) {
        0 => random.u64(..1 << 50).to_string(),
        1 => format!("{}m", random.u64(..1 << 50)),
        2 => format!("0{whole}{suffix}"),
        3 => format!("{whole}.{suffix}"),
        4 => format!(".{}{suffix}", random.u32(1..1000)),
        5 => format!("{whole}.{:03}{suffix}", random.u32(..1000)),
        _ => format!("{whole}{suffix}"),
    }
}

#[tokio::test]
async fn the_size_parser_agrees_with_the_api_server_on_generated_quantities() {
    let s = scenario().await;
    s.claim(Claim::new("tiny", "1")).await;
    let service = s.serve().await;
    let dry_create = format!("{}?dryRun=All", s.path("pvc", "").await);
    let read_by_kubernetes = async |text: &str| {
        let stored = s.request("POST", &dry_create, Some(&Claim::new("probe", text).into())).await.ok()?;
        let canonical = stored["spec"]["resources"]["requests"]["storage"].as_str()?;
        Some((bytes_at(&stored, "/spec/resources/requests/storage"), canonical.ends_with('m')))
    };

    let (mut random, mut accepted, mut refused) = (fastrand::Rng::with_seed(7), 0, 0);
    for _ in 0..200 {
        let text = generate(&mut random);
        let request = ResizeVolumeRequest { allow_large_growth: true, ..service.request("tiny", &text) };
        match (read_by_kubernetes(&text).await, service.send(dry(request)).await) {
            (Some((bytes, fractional)), Ok(plan)) => {
                let expected = if fractional { (bytes + MI - 1) / MI * MI } else { bytes };
                assert_eq!(plan.target_bytes, expected, "{text}");
                assert_eq!(read_by_kubernetes(&plan.target_size).await, Some((expected, false)), "{text}");
                accepted += 1;
            }
            // Kubernetes caps an overflow where Headroom refuses it.
            (None | Some((i64::MAX, _)), Err(status)) => {
                assert_eq!(reason(&status), "INVALID_SIZE", "{text}: {status}");
                refused += 1;
            }
            (theirs, ours) => panic!("{text}: Kubernetes read {theirs:?}, Headroom {ours:?}"),
        }
    }
    assert!(accepted > 100 && refused > 20, "{accepted} accepted, {refused} refused");
}
