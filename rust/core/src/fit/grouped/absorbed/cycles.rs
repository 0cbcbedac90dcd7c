//! Eliminating the free effects from the separated rows' margins (Fourier-Motzkin).
//!
//! Such a row's margin holds one free effect less another, so it is an arc between two nodes. The
//! effects can take up anything, except that they cancel round a cycle. Leaving a cycle out can
//! only turn a slope's sign into "undetermined".

use std::collections::{BTreeMap, BTreeSet};

use crate::Result;
use crate::linalg::dot;
use crate::runtime::memory;

/// Of the arcs between two nodes, this many are tried in a cycle, and this many in a longer chain.
const MOST_PAIRED: usize = 500;
const MOST_CHAINED: usize = 16;
/// All the chains together may hold this many numbers.
const ROOM_FOR_CHAINS: usize = 1 << 20;

/// A margin along each of the free directions of the slopes.
type Margin = Vec<f64>;

#[derive(Default)]
pub(super) struct Arcs {
    leaving: BTreeMap<i64, BTreeMap<i64, Vec<Margin>>>,
    sources: BTreeMap<i64, BTreeSet<i64>>,
}

impl Arcs {
    pub fn add(&mut self, from: i64, to: i64, margin: Margin) {
        self.leaving.entry(from).or_default().entry(to).or_default().push(margin);
        self.sources.entry(to).or_default().insert(from);
    }

    /// Appends each cycle's margin. Where arcs are too many, the least along `guide` are kept.
    pub fn append_cycles(mut self, guide: &[f64], margins: &mut Vec<f64>) -> Result<()> {
        let sort = |arcs: &mut Vec<Margin>| {
            arcs.sort_by(|a, b| dot(a, guide).total_cmp(&dot(b, guide)));
            arcs.dedup();
        };
        // A node with few neighbours leaves few chains behind it.
        let mut nodes = Vec::from_iter(self.leaving.keys().copied());
        nodes.sort_by_key(|node| {
            self.leaving[node].len() * self.sources.get(node).map_or(0, BTreeSet::len)
        });
        let mut chained = 0;
        for node in nodes {
            let mut onward = self.leaving.remove(&node).unwrap_or_default();
            onward.values_mut().for_each(sort);
            for from in self.sources.remove(&node).unwrap_or_default() {
                let inward = self.leaving.get_mut(&from).and_then(|arcs| arcs.remove(&node));
                let Some(mut inward) = inward else { continue };
                sort(&mut inward);
                if let Some(back) = onward.get(&from) {
                    memory::require::<f64>(2 * (margins.len() + MOST_PAIRED.pow(2) * guide.len()))?;
                    margins.extend(sums(&inward, back, MOST_PAIRED).flatten());
                }
                for (&to, arcs) in onward.iter().filter(|(to, _)| **to != from) {
                    if chained > ROOM_FOR_CHAINS {
                        break;
                    }
                    for margin in sums(&inward, arcs, MOST_CHAINED) {
                        chained += margin.len();
                        self.add(from, to, margin);
                    }
                }
            }
        }
        Ok(())
    }
}

/// Each of the `most` first margins of one arc plus each of those of the next.
fn sums(first: &[Margin], next: &[Margin], most: usize) -> impl Iterator<Item = Margin> {
    let sum = |a: &Margin, b: &Margin| a.iter().zip(b).map(|(a, b)| a + b).collect();
    first.iter().take(most).flat_map(move |a| next.iter().take(most).map(move |b| sum(a, b)))
}
