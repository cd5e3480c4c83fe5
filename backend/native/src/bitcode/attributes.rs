//! The attributes of functions and their parameters.

use std::ops::Range;

use super::malformed;
use crate::Result;
use crate::budget::limit;

const FUNCTION_SLOT: u64 = u32::MAX as u64;
const ALIGNMENT: u64 = 1;
const IN_REGISTER: u64 = 5;
/// `byval`, `sret`, `inalloca`, `preallocated` and `byref` put an argument in memory.
const IN_MEMORY: [u64; 5] = [3, 29, 38, 65, 69];
const MAX_GROUPS: usize = 4096;

struct Group {
    id: u64,
    /// The result is 0, and parameters count from 1.
    slot: u64,
    in_register: bool,
    in_memory: bool,
    alignment: u64,
    pairs: Vec<(String, String)>,
}

#[derive(Default)]
pub struct Attributes {
    groups: Vec<Group>,
    lists: Vec<Range<usize>>,
    group_ids: Vec<u64>,
}

impl Attributes {
    pub fn clear(&mut self) {
        self.groups.clear();
        self.lists.clear();
        self.group_ids.clear();
    }

    pub fn read_list(&mut self, group_ids: &[u64]) -> Result<()> {
        let start = self.group_ids.len();
        self.group_ids.extend_from_slice(group_ids);
        self.lists.push(start..self.group_ids.len());
        limit(group_ids.len(), MAX_GROUPS, "attribute groups")
    }

    pub fn read_group(&mut self, record: &[u64]) -> Result<()> {
        let cut_short = || malformed("an attribute is incomplete");
        let ([id, slot], mut rest) = record.split_first_chunk().ok_or_else(cut_short)?;
        let mut group = Group {
            id: *id,
            slot: *slot,
            in_register: false,
            in_memory: false,
            alignment: 1,
            pairs: Vec::new(),
        };
        while let [kind, key, ..] = *rest {
            let length = match kind {
                0 | 5 => 2,
                1 | 6 => 3,
                3 | 4 => {
                    let mut strings = rest[1..].split(|&byte| byte == 0).map(super::text);
                    let key = strings.next().unwrap_or_default();
                    let value = strings.next().filter(|_| kind == 4).unwrap_or_default();
                    let length = kind as usize - 1 + key.chars().count() + value.chars().count();
                    group.pairs.push((key, value));
                    length
                }
                // Ranges say nothing that we use, and come after the attributes that do.
                _ => break,
            };
            if let [1, ALIGNMENT, bytes, ..] = *rest {
                group.alignment = bytes;
            } else if !matches!(kind, 3 | 4) {
                group.in_register |= key == IN_REGISTER;
                group.in_memory |= IN_MEMORY.contains(&key);
            }
            rest = rest.get(length..).ok_or_else(cut_short)?;
        }
        self.groups.push(group);
        limit(self.groups.len(), MAX_GROUPS, "attribute groups")
    }

    fn group(&self, list: u64, slot: u64) -> Option<&Group> {
        let ids = &self.group_ids[self.lists.get(list.checked_sub(1)? as usize)?.clone()];
        let by_id = |id: &u64| self.groups.get(id.checked_sub(1)? as usize).filter(|g| g.id == *id);
        ids.iter().filter_map(by_id).find(|group| group.slot == slot)
    }

    /// A string attribute of the function with this list.
    pub fn get(&self, list: u64, key: &str) -> Option<&str> {
        let pairs = &self.group(list, FUNCTION_SLOT)?.pairs;
        pairs.iter().find(|pair| pair.0 == key).map(|pair| pair.1.as_str())
    }

    pub fn is_in_register(&self, list: u64, parameter: usize) -> bool {
        self.group(list, parameter as u64 + 1).is_some_and(|group| group.in_register)
    }

    /// In bytes: a power of two, and no more than any access cares for.
    pub fn alignment(&self, list: u64, parameter: usize) -> usize {
        let stated = self.group(list, parameter as u64 + 1).map_or(1, |group| group.alignment);
        1 << stated.max(1).trailing_zeros().min(6)
    }

    pub fn is_in_memory(&self, list: u64, parameter: usize) -> bool {
        self.group(list, parameter as u64 + 1).is_some_and(|group| group.in_memory)
    }
}
