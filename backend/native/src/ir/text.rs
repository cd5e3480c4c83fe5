//! The IR's text form, for dumps, messages and tests. `parse.rs` reads it.

use std::fmt::{self, Display, Formatter, from_fn};

use super::fields::Record;
use super::{Class, Compare, Op, Region, Shader, Type, Value};

impl Shader {
    /// One instruction, such as `%7:2 = Load %5, undef, 0x0, 0x0 {size=8}`.
    pub fn display(&self, value: Value) -> impl Display {
        from_fn(move |f| {
            let inst = self[value];
            match inst.ty {
                Type::VOID => {}
                Type::DWORD => write!(f, "%{} = ", value.0)?,
                Type::BOOL => write!(f, "%{}:bool = ", value.0)?,
                Type(dwords) => write!(f, "%{}:{dwords} = ", value.0)?,
            }
            write!(f, "{:?}", inst.op)?;
            if inst.op.class() == Class::Control || inst.op == Op::Keep {
                write!(f, " @{}", inst.imm)?;
            }
            self.write_list(f, self.args(value).iter().copied())?;
            match inst.op {
                Op::Load | Op::Store | Op::Atomic => self.access(value).write(f),
                Op::Image => self.image(value).write(f),
                Op::ICmp => write!(f, " #{:?}", Compare::of(inst.imm)),
                Op::Loop | Op::End => {
                    let phis = self.region(Region(inst.imm)).phis();
                    if phis.len() == 0 || inst.op == Op::End && self.is_loop(Region(inst.imm)) {
                        return Ok(());
                    }
                    f.write_str(" ->")?;
                    self.write_list(f, phis)
                }
                op if op.class() == Class::Control || op == Op::Keep || inst.imm == 0 => Ok(()),
                _ => write!(f, " #{:#x}", inst.imm),
            }
        })
    }

    fn write_list(&self, f: &mut Formatter<'_>, list: impl Iterator<Item = Value>) -> fmt::Result {
        for (index, value) in list.enumerate() {
            f.write_str(if index == 0 { " " } else { ", " })?;
            match (value, self.constant(value)) {
                (Value::UNDEF, _) => f.write_str("undef")?,
                (Value::FALSE | Value::TRUE, _) => write!(f, "{}", value == Value::TRUE)?,
                (_, Some(bits)) => write!(f, "{bits:#x}")?,
                (_, None) => write!(f, "%{}", value.0)?,
            }
        }
        Ok(())
    }
}

impl Display for Shader {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str("Shader")?;
        self.interface.write(f)?;
        writeln!(f)?;
        let mut depth = 0usize;
        for &value in &self.order {
            let op = self[value].op;
            depth = depth.saturating_sub(matches!(op, Op::Else | Op::End).into());
            writeln!(f, "{:indent$}{}", "", self.display(value), indent = 2 * depth.min(40))?;
            depth += usize::from(matches!(op, Op::If | Op::Else | Op::Block | Op::Loop));
        }
        Ok(())
    }
}
