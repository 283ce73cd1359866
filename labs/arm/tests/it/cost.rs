//! What tracing adds to a null hypercall. QEMU counts instructions, so the host's speed plays no
//! part.

use arm_lab::{NullCost, ProfileCost};
use std::path::Path;

#[test]
#[ignore = "boots QEMU"]
fn tracing_stays_within_its_budget_of_instructions() {
    let cost = NullCost::measure(&Path::new(env!("CARGO_TARGET_TMPDIR")).join("cost")).unwrap();
    println!("{cost:#?}");
    assert!(cost.per_event_logged() <= 25.0, "{cost:?}");
    assert!(cost.per_event_skipped() <= 3.0, "{cost:?}");
    assert_eq!(cost.compiled_out, cost.never_written);
}

#[test]
#[ignore = "boots QEMU"]
fn a_sample_is_cheap_and_only_a_pmus_owner_pays_for_it() {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("profile-cost");
    let cost = ProfileCost::measure(&folder).unwrap();
    println!("{cost:#?}");
    assert!((100.0..1500.0).contains(&cost.sample), "{cost:?}");
    assert!(
        cost.switch_beside_pmu == cost.switch && cost.switch_with_pmu > cost.switch,
        "{cost:?}"
    );
}
