//! Checks the rules that every pass relies on: types, nesting, and that values come before their uses.

use super::{Float, Op, Region, Shader, Type, Value};

/// Says what is wrong with the first faulty instruction.
pub fn verify(shader: &Shader) -> Result<(), String> {
    let mut defined = vec![false; shader.value_count()];
    let mut open = Vec::<Region>::new();
    let mut is_target = vec![false; shader.regions.len()];
    let mut reachable = true;
    for &value in &shader.order {
        let fault = |what: &str| Err(format!("{what}: {}", shader.display(value)));
        let (inst, args) = (shader[value], shader.args(value));
        let is_defined =
            |&arg: &Value| defined[arg.index()] || matches!(shader[arg].op, Op::Const | Op::Undef);
        if !args.iter().all(is_defined) {
            return fault("an argument is not defined yet");
        } else if !has_right_types(shader, value) {
            return fault("an argument has the wrong type");
        } else if reachable == matches!(inst.op, Op::Else | Op::End) {
            return fault("every arm must end with its only jump");
        }
        defined[value.index()] = true;
        let region = Region(inst.imm);
        match inst.op {
            Op::If | Op::Block | Op::Loop => open.push(region),
            Op::Else | Op::End if open.last() != Some(&region) => return fault("wrong nesting"),
            Op::Else => reachable = true,
            Op::End => {
                open.pop();
                reachable = is_target[region.index()] && !shader.is_loop(region);
            }
            Op::Jump if open.binary_search(&region).is_err() => {
                return fault("the target does not enclose the jump");
            }
            Op::Jump => (is_target[region.index()], reachable) = (true, false),
            _ => {}
        }
        if matches!(inst.op, Op::Loop | Op::End) {
            shader.region(region).phis().for_each(|phi| defined[phi.index()] = true);
        }
    }
    if open.is_empty() { Ok(()) } else { Err("a region is never closed".into()) }
}

fn has_right_types(shader: &Shader, value: Value) -> bool {
    let (inst, args) = (shader[value], shader.args(value));
    let mut types = args.iter().map(|&arg| shader[arg].ty);
    if matches!(inst.op, Op::Jump | Op::Loop) {
        return types.eq(shader.region(Region(inst.imm)).phis().map(|phi| shader[phi].ty));
    }
    for letter in inst.op.signature() {
        if *letter == b'*' {
            return types.all(|ty| ty == Type::DWORD);
        }
        let Some(ty) = types.next() else { return false };
        let fits = match letter {
            b'd' => ty == Type::DWORD,
            b'b' => ty == Type::BOOL,
            b'p' => ty == Type::PAIR,
            b'f' => ty == Float::of(inst.imm).ty(),
            b'r' => ty == inst.ty,
            _ if inst.op == Op::Extract => {
                ty != Type::BOOL && inst.imm + u32::from(inst.ty.0) <= ty.0.into()
            }
            _ => ty != Type::BOOL && ty != Type::VOID,
        };
        if !fits {
            return false;
        }
    }
    types.next().is_none()
}
