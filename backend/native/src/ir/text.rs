//! The IR's text form, for dumps and messages.

use std::fmt::{self, Display, Formatter, from_fn};

use super::{Class, Op, Region, Shader, Type, Value};

impl Shader {
    /// One instruction, such as `%7:2 = Load %5, undef, 0x0, 0x0 Access {..}`.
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
            if inst.op.class() == Class::Control {
                write!(f, " @{}", inst.imm)?;
            }
            self.write_list(f, self.args(value).iter().copied())?;
            match inst.op {
                Op::Load | Op::Store | Op::Atomic => write!(f, " {:?}", self.access(value)),
                Op::Image => write!(f, " {:?}", self.image(value)),
                Op::Loop | Op::End => {
                    let phis = self.region(Region(inst.imm)).phis();
                    if phis.len() == 0 || inst.op == Op::End && self.is_loop(Region(inst.imm)) {
                        return Ok(());
                    }
                    f.write_str(" ->")?;
                    self.write_list(f, phis)
                }
                op if op.class() == Class::Control || inst.imm == 0 => Ok(()),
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
