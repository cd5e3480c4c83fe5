//! The table from canonical mnemonics to operations.
//!
//! A row lists its names with spaces between them. In a name, a leading `*` stands for both `s` and `v`, and
//! `{}` for the name of the result's type (of the first source's, in a comparison). A signature is the result's
//! type followed by those of the sources.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::operation::{Flag, Flow, Function, Operation, Type, types::FLAG};
use super::{compare, float, integer};

static TABLE: LazyLock<HashMap<String, Operation>> = LazyLock::new(|| {
    let mut table = Table::default();
    integer::fill(&mut table);
    float::fill(&mut table);
    compare::fill(&mut table);
    let mut by_name = HashMap::new();
    for Row { names, operation } in table.rows {
        let named_type =
            if operation.result == FLAG { operation.sources[0] } else { operation.result };
        for pattern in names.replace("{}", &named_type.name()).split_whitespace() {
            for unit in if pattern.starts_with('*') { &["s", "v"][..] } else { &[""] } {
                let name = pattern.replace('*', unit);
                assert!(
                    by_name.insert(name, operation.clone()).is_none(),
                    "{pattern} has two rows"
                );
            }
        }
    }
    by_name
});

pub(super) fn find(name: &str) -> Option<&'static Operation> {
    TABLE.get(name)
}

#[derive(Default)]
pub(super) struct Table {
    rows: Vec<Row>,
}

pub(super) struct Row {
    names: String,
    operation: Operation,
}

type IntegerFunction = fn(i128, i128, i128) -> i128;

impl Table {
    pub fn add(
        &mut self,
        names: &str,
        signature: &[Type],
        flow: Flow,
        function: Function,
    ) -> &mut Row {
        let (result, sources) = (signature[0], signature[1..].to_vec());
        let operation = Operation {
            result,
            sources,
            flow,
            function,
            flag: Flag::None,
            accumulates: false,
            always_flushes: false,
        };
        self.rows.push(Row { names: names.into(), operation });
        self.rows.last_mut().expect("it was just pushed")
    }

    pub fn integer(
        &mut self,
        names: &str,
        signature: &[Type],
        function: IntegerFunction,
    ) -> &mut Row {
        self.add(names, signature, Flow::All, Function::Integer(function))
    }

    pub fn upward(
        &mut self,
        names: &str,
        signature: &[Type],
        function: IntegerFunction,
    ) -> &mut Row {
        self.add(names, signature, Flow::Upward, Function::Integer(function))
    }

    pub fn routed(
        &mut self,
        names: &str,
        signature: &[Type],
        function: IntegerFunction,
    ) -> &mut Row {
        self.add(names, signature, Flow::Routed, Function::Integer(function))
    }

    pub fn real(
        &mut self,
        names: &str,
        signature: &[Type],
        function: fn(f64, f64, f64) -> f64,
    ) -> &mut Row {
        self.add(names, signature, Flow::All, Function::Real(function))
    }

    pub fn packing(
        &mut self,
        names: &str,
        signature: &[Type],
        convert: fn(f64) -> u64,
    ) -> &mut Row {
        self.add(names, signature, Flow::Halves, Function::Packing(convert))
    }
}

impl Row {
    pub fn flag(&mut self, flag: Flag) -> &mut Row {
        self.operation.flag = flag;
        self
    }

    pub fn flushes_singles(&mut self) -> &mut Row {
        self.operation.always_flushes = self.operation.result.width == 32;
        self
    }

    pub fn accumulates(&mut self) -> &mut Row {
        self.operation.accumulates = true;
        self
    }
}
