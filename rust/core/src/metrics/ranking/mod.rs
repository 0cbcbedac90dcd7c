//! How well scores rank events above non-events: the ROC curve and its area.
//!
//! Rows are dealt into buckets of scores. Pairs from different buckets are settled by the buckets'
//! totals, and the rest in cache, in parallel. A NaN ranks beyond the infinity of its sign.

mod buckets;
mod sorted;
mod ties;

use std::ops::Range;

use buckets::{Bucket, map_buckets};
pub(crate) use sorted::{Index, LANES, key_of};
use sorted::{Item, Tally, Weight, score_of};

use crate::runtime::pool::Workers;
use crate::{Error, Result, vectorized};

/// Scores, each with its class and perhaps a weight.
#[derive(Debug, Clone, Copy)]
pub struct Scored<'a> {
    events: &'a [u8],
    scores: &'a [f64],
    weights: Option<&'a [f64]>,
}

/// The weight of each class at or above each distinct score, from infinity down.
/// The first point, where both are zero, comes before any score.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Curve {
    pub thresholds: Vec<f64>,
    pub events: Vec<f64>,
    pub others: Vec<f64>,
}

impl<'a> Scored<'a> {
    /// A row is an event where `events` is not zero. Weights must be finite and above zero.
    pub fn new(events: &'a [u8], scores: &'a [f64], weights: Option<&'a [f64]>) -> Result<Self> {
        if events.len() != scores.len() || weights.is_some_and(|w| w.len() != scores.len()) {
            return Err(Error::Data("classes, scores and weights differ in length".into()));
        }
        Ok(Self { events, scores, weights })
    }

    /// The chance that an event scores above a non-event, ties counting half.
    /// NaN unless both classes have some weight.
    pub fn auc(&self, workers: &Workers) -> Result<f64> {
        let parts = self.map(workers, Pairs::within, Pairs::within)?;
        let all = parts.into_iter().fold(Pairs::default(), Pairs::followed_by);
        Ok(all.won / (all.events * all.others))
    }

    pub fn curve(&self, workers: &Workers) -> Result<Curve> {
        let tallies = self.map(workers, |b| b.map(Tally::new), |b| b.map(Tally::new))?;
        let sizes = workers.map(tallies.iter(), |pair| Ok(merged(pair).count()))?;
        let points = 1 + sizes.iter().sum::<usize>();
        let [mut thresholds, mut events, mut others] = [(); 3].map(|()| vec![0.0; points]);
        thresholds[0] = f64::INFINITY;

        let mut rest = [&mut thresholds[1..], &mut events[1..], &mut others[1..]];
        let mut above = [0.0; 2];
        let jobs = tallies.iter().zip(sizes).rev().map(|(pair, size)| {
            let out = rest.each_mut().map(|r| r.split_off_mut(..size).unwrap_or_default());
            let before = above;
            above = [0, 1].map(|class| above[class] + pair[class].total());
            (pair, before, out)
        });
        workers.map(jobs, |(pair, before, [thresholds, events, others])| {
            let reach = |class: usize, place: usize| {
                before[class] + (pair[class].total() - pair[class].below[place])
            };
            for ((key, places), point) in merged(pair).zip((0..thresholds.len()).rev()) {
                thresholds[point] = score_of(key);
                (others[point], events[point]) = (reach(0, places[0]), reach(1, places[1]));
            }
            Ok(())
        })?;
        Ok(Curve { thresholds, events, others })
    }

    /// For each row, the point of the [`Curve`] whose threshold is its score.
    pub fn points(&self, workers: &Workers) -> Result<Vec<usize>> {
        let read = |rows: Range<usize>| {
            let scores = self.scores[rows.clone()].iter().zip(rows);
            scores.map(|(&score, payload)| (false, Item { key: key_of(score), payload }))
        };
        let buckets =
            map_buckets(self.scores.len(), read, workers, |[all, _]| sorted::sort(all.concat()))?;
        let mut points = vec![0; self.scores.len()];
        let (mut point, mut previous) = (0, u64::MAX);
        for bucket in buckets.iter().rev() {
            workers.checkpoint()?;
            for item in bucket.iter().rev() {
                point += usize::from(item.key != previous);
                (points[item.payload], previous) = (point, item.key);
            }
        }
        Ok(points)
    }

    /// Rows without weights travel at half the size, so the work comes in both forms.
    fn map<T: Send>(
        &self,
        workers: &Workers,
        plain: impl Fn(Bucket<()>) -> T + Sync,
        weighted: impl Fn(Bucket<f64>) -> T + Sync,
    ) -> Result<Vec<T>> {
        fn item<P>((&event, &score): (&u8, &f64), payload: P) -> (bool, Item<P>) {
            (event != 0, Item { key: key_of(score), payload })
        }
        let rows = |range: Range<usize>| self.events[range.clone()].iter().zip(&self.scores[range]);
        match self.weights {
            None => {
                let read = |range| rows(range).map(|row| item(row, ()));
                map_rows(self.scores.len(), read, workers, plain, weighted)
            }
            Some(weights) => {
                let read = |range: Range<usize>| {
                    rows(range.clone()).zip(&weights[range]).map(|(row, &w)| item(row, w))
                };
                map_rows(self.scores.len(), read, workers, &weighted, &weighted)
            }
        }
    }
}

/// Classes for [`Scored`], if every label is one of the two and has a score that is not NaN.
pub fn plain_events<T: Copy + PartialEq + Sync>(
    labels: &[T],
    [other, event]: [T; 2],
    scores: &[f64],
    workers: &Workers,
) -> Result<Option<Vec<u8>>> {
    const JOB_ROWS: usize = 1 << 17;
    if labels.len() != scores.len() {
        return Ok(None);
    }
    let mut events = vec![0; labels.len()];
    let jobs =
        events.chunks_mut(JOB_ROWS).zip(labels.chunks(JOB_ROWS)).zip(scores.chunks(JOB_ROWS));
    let faults = workers.map(jobs, |((events, labels), scores)| {
        let rows = events.iter_mut().zip(labels).zip(scores);
        Ok(vectorized!(rows.fold(0, move |faults, ((flag, &label), score)| {
            *flag = u8::from(label == event);
            faults | u8::from((label != event) & (label != other) | score.is_nan())
        })))
    })?;
    Ok((!faults.contains(&1)).then_some(events))
}

fn map_rows<P: Weight, T: Send, I: Iterator<Item = (bool, Item<P>)>>(
    rows: usize,
    read: impl Fn(Range<usize>) -> I + Sync,
    workers: &Workers,
    work: impl Fn(Bucket<P>) -> T + Sync,
    work_on_counts: impl Fn(Bucket<f64>) -> T + Sync,
) -> Result<Vec<T>> {
    match ties::condense(rows, &read, workers)? {
        None => map_buckets(rows, read, workers, work),
        Some(few) => map_buckets(few.len(), |at| few[at].iter().copied(), workers, work_on_counts),
    }
}

/// The keys of either class, rising, each with its place in both tallies.
fn merged([others, events]: &[Tally; 2]) -> impl Iterator<Item = (u64, [usize; 2])> {
    let mut next = [0, 0];
    std::iter::from_fn(move || {
        let (places, other, event) = (next, others.keys[next[0]], events.keys[next[1]]);
        next = [next[0] + usize::from(other <= event), next[1] + usize::from(event <= other)];
        Some((other.min(event), places)).filter(|&(key, _)| key != u64::MAX)
    })
}

/// The weight of each class in a range of scores, and of the pairs there that the event wins.
#[derive(Default)]
struct Pairs {
    others: f64,
    events: f64,
    won: f64,
}

impl Pairs {
    /// Only the smaller class is sorted.
    fn within<P: Weight>(bucket: Bucket<P>) -> Self {
        let [others, events] = bucket.map(|class| class.iter().map(|piece| P::total(piece)).sum());
        let rows = |class: &[&[Item<P>]]| class.iter().map(|piece| piece.len()).sum::<usize>();
        let [other_rows, event_rows] = bucket;
        let won = match rows(other_rows) < rows(event_rows) {
            true => Tally::new(other_rows).outranked_by(event_rows),
            false => others * events - Tally::new(event_rows).outranked_by(other_rows),
        };
        Self { others, events, won }
    }

    fn followed_by(self, higher: Self) -> Self {
        Self {
            others: self.others + higher.others,
            events: self.events + higher.events,
            won: self.won + higher.won + self.others * higher.events,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn any_score() -> impl Strategy<Value = f64> {
        let edges = vec![0.0, -0.0, f64::INFINITY, f64::NEG_INFINITY, f64::MAX, 5e-324, 0.5];
        prop_oneof![prop::sample::select(edges), -1.0..1.0, prop::num::f64::NORMAL]
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_area_and_the_curve_equal_their_definitions(
            rows in prop::collection::vec((0..2u8, any_score(), 1..4u8), 0..150),
        ) {
            let events: Vec<_> = rows.iter().map(|row| row.0).collect();
            let scores: Vec<_> = rows.iter().map(|row| row.1).collect();
            let weights: Vec<_> = rows.iter().map(|row| f64::from(row.2)).collect();
            let weight = |class, keep: &dyn Fn(f64) -> bool| -> f64 {
                rows.iter().filter(|r| r.0 == class && keep(r.1)).map(|r| f64::from(r.2)).sum()
            };
            let won: f64 = rows.iter().filter(|row| row.0 == 1).map(|&(_, score, own)| {
                f64::from(own) * (weight(0, &|s| s < score) + weight(0, &|s| s == score) / 2.0)
            }).sum();
            let expected = won / (weight(0, &|_| true) * weight(1, &|_| true));

            let (scored, workers) = (Scored::new(&events, &scores, Some(&weights))?, Workers::default());
            let area = scored.auc(&workers)?;
            prop_assert!(area == expected || (area.is_nan() && expected.is_nan()));
            let curve = scored.curve(&workers)?;
            for (&score, point) in scores.iter().zip(scored.points(&workers)?) {
                prop_assert_eq!(curve.thresholds[point], score);
                prop_assert_eq!(curve.events[point], weight(1, &|s| s >= score));
                prop_assert_eq!(curve.others[point], weight(0, &|s| s >= score));
            }
        }
    }
}
