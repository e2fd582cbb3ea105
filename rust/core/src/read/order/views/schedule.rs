//! Which source each row of a mix comes from.
//!
//! The sources are halved again and again. Of the first `k` rows of some sources, the first half gets its share
//! of `k`, rounded. So any prefix is within one row of each share for each halving, and any row is found in as
//! many steps.

use std::ops::Range;

use crate::read::order::permutation::Permutation;

pub(super) struct Schedule {
    /// The total weight of the sources before each, then of all.
    starts: Vec<u64>,
    lanes: u64,
    /// For each place between two sources, and each lane: where that lane rounds, in `2 * lanes` steps. Lanes round
    /// at different places, so that a global batch has the shares too, and a rare source does not come in bursts.
    rounding: Vec<Vec<u32>>,
}

impl Schedule {
    pub fn new(weights: &[u64], lanes: u64) -> Self {
        let mut starts = vec![0];
        for weight in weights {
            starts.push(starts[starts.len() - 1] + weight);
        }
        let rounding = |place| {
            Permutation::new(lanes, place).all_at(0..lanes).into_iter().map(|at| 2 * at as u32 + 1).collect()
        };
        Self { starts, lanes, rounding: (0..weights.len() as u64).map(rounding).collect() }
    }

    /// The first source of the second half of `sources`, and a function that says how many of their first rows are
    /// from the first half.
    fn halve(&self, sources: &Range<usize>, lane: u64) -> (usize, impl Fn(u64) -> u64 + use<>) {
        let middle = sources.start.midpoint(sources.end);
        let weight_until = |end: usize| u128::from(self.starts[end] - self.starts[sources.start]);
        let (first, total) = (weight_until(middle), weight_until(sources.end).max(1));
        let rounding = total * u128::from(self.rounding[middle][lane as usize]) / u128::from(2 * self.lanes);
        (middle, move |rows| ((u128::from(rows) * first + rounding) / total) as u64)
    }

    /// The source of the lane's row number `row`, and how many earlier rows of the lane are from it.
    pub fn locate(&self, lane: u64, mut row: u64) -> (usize, u64) {
        let mut sources = 0..self.rounding.len();
        while sources.len() > 1 {
            let (middle, in_first) = self.halve(&sources, lane);
            let earlier = in_first(row);
            (sources, row) = match in_first(row.wrapping_add(1)) > earlier {
                true => (sources.start..middle, earlier),
                false => (middle..sources.end, row - earlier),
            };
        }
        (sources.start, row)
    }

    /// How many of the lane's first `rows` are from each source.
    pub fn counts(&self, lane: u64, rows: u64) -> Vec<u64> {
        let (mut counts, mut unsplit) = (Vec::new(), vec![(0..self.rounding.len(), rows)]);
        while let Some((sources, rows)) = unsplit.pop() {
            if sources.len() <= 1 {
                counts.push(rows);
            } else {
                let (middle, in_first) = self.halve(&sources, lane);
                unsplit.extend([
                    (middle..sources.end, rows - in_first(rows)),
                    (sources.start..middle, in_first(rows)),
                ]);
            }
        }
        counts
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_source_is_drawn_in_turn_and_keeps_its_share() {
        let mut random = fastrand::Rng::with_seed(0);
        for _ in 0..50 {
            let mut weights: Vec<u64> =
                (0..random.usize(1..9)).map(|_| random.u64(0..4).pow(5) << 30).collect();
            weights.push(7);
            random.shuffle(&mut weights);
            let (lanes, total) = (random.u64(1..6), weights.iter().sum::<u64>() as f64);
            let (schedule, lane, mut drawn) =
                (Schedule::new(&weights, lanes), random.u64(0..lanes), vec![0; weights.len()]);
            for row in 0..500 {
                assert_eq!(schedule.counts(lane, row), drawn);
                let (source, earlier) = schedule.locate(lane, row);
                assert!(weights[source] > 0 && earlier == drawn[source]);
                assert!((earlier as f64 - row as f64 * weights[source] as f64 / total).abs() < 4.0);
                drawn[source] += 1;
            }
        }
    }
}
