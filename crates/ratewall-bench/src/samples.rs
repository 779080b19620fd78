//! Figures made from repeated measurements.

/// The sample that `share` of the others are below: 0 gives the least, and 1 the most.
pub fn percentile(samples: &[f64], share: f64) -> f64 {
    let rank = ((samples.len() - 1) as f64 * share).round() as usize;
    *samples.to_vec().select_nth_unstable_by(rank, f64::total_cmp).1
}

/// The middle sample, or the greater of the two in the middle.
pub fn median(samples: impl AsRef<[f64]>) -> f64 {
    percentile(samples.as_ref(), 0.5)
}

/// Each contender's median, from rounds that each have a figure for every contender.
pub fn medians(rounds: Vec<Vec<f64>>) -> Vec<f64> {
    let of = |contender: usize| median(rounds.iter().map(|round| round[contender]).collect::<Vec<_>>());
    (0..rounds[0].len()).map(of).collect()
}

/// Two cells of a table: the median, and the least to the most.
pub fn median_and_spread(samples: &[f64]) -> String {
    let [least, median, most] = [0.0, 0.5, 1.0].map(|share| percentile(samples, share));
    format!("{median:.2} | {least:.2} to {most:.2}")
}

/// The mean that suits ratios.
pub fn geometric_mean(ratios: &[f64]) -> f64 {
    (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp()
}
