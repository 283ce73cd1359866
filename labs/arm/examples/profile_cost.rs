//! Prints, as JSON, the instructions of a sample and of a PMU switch.

fn main() -> anyhow::Result<()> {
    let cost = arm_lab::ProfileCost::measure(&arm_lab::root().join("target/arm-lab/profile-cost"))?;
    let figures = serde_json::json!({
        "sample": cost.sample,
        "switch": cost.switch,
        "without_pmu": cost.switch_beside_pmu - cost.switch,
        "with_pmu": cost.switch_with_pmu - cost.switch,
    });
    println!("{figures}");
    Ok(())
}
