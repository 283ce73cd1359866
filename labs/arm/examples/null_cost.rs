//! Prints, as JSON, the instructions that tracing adds to a null hypercall.

fn main() -> anyhow::Result<()> {
    let cost = arm_lab::NullCost::measure(&arm_lab::root().join("target/arm-lab/null-cost"))?;
    let figures = serde_json::json!({
        "call": cost.never_written,
        "logged": cost.per_event_logged(),
        "skipped": cost.per_event_skipped(),
        "compiled_out": cost.compiled_out - cost.never_written,
    });
    println!("{figures}");
    Ok(())
}
