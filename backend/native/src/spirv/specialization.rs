//! What a module lets its user specialise.

use std::collections::{BTreeMap, HashMap};

use spirv::{Decoration, Op};

use super::module::Module;
use crate::budget::Budget;
use crate::{Result, Settings};

/// Widths are in bits, from 1 to 64.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ConstantType {
    Boolean,
    Integer(u32),
    Float(u32),
}

/// The type of each specialisation constant, by its `SpecId`.
pub fn specialization_types(code: &[u8]) -> Result<BTreeMap<u32, ConstantType>> {
    let (mut module, mut types, mut found) = (Module::default(), HashMap::new(), BTreeMap::new());
    module.read(code, &Budget::new(Settings::default().max_steps))?;
    for &at in &module.globals {
        match module.instruction(at) {
            (Op::TypeBool, &[id]) => types.insert(id, ConstantType::Boolean),
            (Op::TypeInt, &[id, width @ 1..=64, ..]) => {
                types.insert(id, ConstantType::Integer(width))
            }
            (Op::TypeFloat, &[id, width @ 1..=64, ..]) => {
                types.insert(id, ConstantType::Float(width))
            }
            (Op::SpecConstant | Op::SpecConstantTrue | Op::SpecConstantFalse, &[ty, id, ..]) => {
                let known = module.decoration(id, Decoration::SpecId).zip(types.get(&ty));
                known.and_then(|(number, &ty)| found.insert(number, ty))
            }
            _ => None,
        };
    }
    Ok(found)
}
