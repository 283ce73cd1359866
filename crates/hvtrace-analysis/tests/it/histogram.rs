use hvtrace_analysis::Histogram;
use proptest::prelude::*;

use crate::script::seeded;

fn of(values: &[u64]) -> Histogram {
    let mut histogram = Histogram::default();
    values.iter().for_each(|&value| histogram.record(value));
    histogram
}

#[test]
fn percentiles_are_close_and_merging_is_exact() {
    let value = (any::<u64>(), 0..64u32).prop_map(|(bits, shift)| bits >> shift);
    let check = |(mut values, cut): (Vec<u64>, prop::sample::Index)| {
        let (left, right) = values.split_at(cut.index(values.len()));
        let (whole, mut merged) = (of(&values), of(left));
        merged.merge(&of(right));
        prop_assert_eq!(merged.distribution(), whole.distribution());
        prop_assert!(merged.buckets().eq(whole.buckets()));

        values.sort_unstable();
        for fraction in [0.5, 0.99, 1.0] {
            let exact = values[(fraction * values.len() as f64).ceil() as usize - 1];
            prop_assert!(whole.percentile(fraction).abs_diff(exact) <= exact / 64);
        }
        Ok(())
    };
    seeded(200)
        .run(&(prop::collection::vec(value, 1..200), any::<prop::sample::Index>()), check)
        .unwrap();
}
