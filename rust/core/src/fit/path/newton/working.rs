//! The working set: the columns that may move. The whole gradient checks that no other should.

use super::{Newton, Penalty};
use crate::Result;

/// A column at 0 joins the working set if its pull is this near the threshold: the strong rule,
/// for penalties as far apart as those of the default sequence.
const NEAR_THRESHOLD: f64 = 0.9;
/// The working set may always grow by this many, and otherwise by as many as are not 0.
const FEWEST_NEWCOMERS: usize = 100;
impl Newton<'_, '_> {
    fn is_outside_violation(&self, penalty: &Penalty, column: usize) -> bool {
        self.gradient[column].abs() > penalty.l1[column] * (1.0 + 1e-9)
            && self.working.binary_search(&column).is_err()
    }

    pub(super) fn has_outside_violations(&self, penalty: &Penalty) -> bool {
        self.working.len() < penalty.used.len()
            && penalty.used.iter().any(|&j| self.is_outside_violation(penalty, j))
    }

    /// Chooses from the whole gradient. Gives whether the last set lacked a column that should
    /// move, and whether this one does.
    pub(super) fn choose_working_set(
        &mut self,
        penalty: &Penalty,
        only_grow: bool,
    ) -> Result<(bool, bool)> {
        self.screen()?;
        if !self.surface.suits_working_sets() {
            self.working.clone_from(&penalty.used);
            return Ok((false, false));
        }
        let had_violations = self.has_outside_violations(penalty);
        let (mut working, mut waiting) = (vec![], vec![]);
        for &j in &penalty.used {
            let is_kept = only_grow && self.working.binary_search(&j).is_ok();
            if is_kept || self.coefficients[j] != 0.0 || penalty.l1[j] == 0.0 {
                working.push(j);
            } else if self.gradient[j].abs() > NEAR_THRESHOLD * penalty.l1[j] {
                waiting.push((self.gradient[j].abs() / penalty.l1[j], j));
            }
        }
        let room = FEWEST_NEWCOMERS.max(working.len());
        let mut is_crowded = false;
        if waiting.len() > room {
            is_crowded = waiting.select_nth_unstable_by(room, |a, b| b.0.total_cmp(&a.0)).1.0 > 1.0;
            waiting.truncate(room);
        }
        working.extend(waiting.iter().map(|&(_, j)| j));
        working.sort_unstable();
        self.working = working;
        self.surface.gradient(&self.working, &mut self.gradient)?;
        Ok((had_violations, is_crowded))
    }
}
