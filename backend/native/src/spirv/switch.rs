//! `OpSwitch`, as a row of `If`s. A case that another falls into follows a block around that one.

use std::collections::BTreeMap;

use super::Translator;
use super::module::{Id, malformed};
use super::values::require;
use crate::Result;
use crate::ir::Value;

impl Translator<'_> {
    /// The switch's own construct is open.
    pub(super) fn switch(
        &mut self,
        header: Id,
        selector: Id,
        default: Id,
        operands: &[u32],
    ) -> Result<()> {
        let selector = self.numbers(selector)?;
        let words = self.type_of(selector).width();
        require(operands.len().is_multiple_of(words + 1) && self.type_of(selector).bits > 1)?;
        let mut cases = BTreeMap::<Id, Vec<&[u32]>>::from([(default, Vec::new())]);
        for case in operands.chunks(words + 1) {
            cases.entry(case[words]).or_default().push(&case[..words]);
        }

        let joins = self.fall_through_order(&cases)?;
        joins.iter().rev().for_each(|&case| _ = self.open_block_before(case));
        let mut is_decided = false;
        for (&case, literals) in cases.iter().filter(|case| *case.0 != default) {
            match self.is_any_of(selector, literals) {
                Value::FALSE => {}
                Value::TRUE => {
                    self.run_across(header, case)?;
                    is_decided = true;
                    break;
                }
                condition => {
                    let own = self.b.open_if(condition);
                    self.run_across(header, case)?;
                    self.b.open_else();
                    self.b.leave(own)?;
                    self.b.close()?;
                }
            }
        }
        if !is_decided {
            self.run_across(header, default)?;
        }
        for case in joins {
            if self.close_construct()? {
                self.run(case, false)?;
            }
        }
        Ok(())
    }

    /// The cases that others fall into, each before the one that it falls into itself.
    fn fall_through_order(&mut self, cases: &BTreeMap<Id, Vec<&[u32]>>) -> Result<Vec<Id>> {
        let mut next = BTreeMap::new();
        for &case in cases.keys() {
            if !self.ends_construct(case) {
                let [_, reached] = self.search(case, |id| cases.contains_key(&id))?;
                next.extend(
                    reached.into_iter().find(|&id| !self.ends_construct(id)).map(|id| (case, id)),
                );
            }
        }
        let mut joins: Vec<_> = next.values().copied().collect();
        joins.sort_unstable();
        let firsts = next.keys().filter(|case| joins.binary_search(case).is_err());
        let chains =
            firsts.flat_map(|first| std::iter::successors(next.get(first), |case| next.get(case)));
        let ordered: Vec<_> = chains.take(joins.len() + 1).copied().collect();
        if ordered.len() != joins.len() || joins.array_windows().any(|[a, b]| a == b) {
            return Err(malformed(
                "a switch's cases fall into each other in a way that is not structured",
            ));
        }
        Ok(ordered)
    }
}
