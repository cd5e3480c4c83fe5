//! Routes every use of a value after its loop through a `Keep` inside the loop.
//!
//! A value that is uniform in each iteration differs afterwards when lanes leave at different times.
//! `Keep` is where it then moves to a VGPR if it has none, and no later pass looks through it.

use crate::ir::{Compare, Op, Region, Shader, Type, Value};

pub fn close_loops(shader: &mut Shader) {
    if !(0..shader.regions.len() as u32).any(|region| shader.is_loop(Region(region))) {
        return;
    }
    // The innermost loop around each value and region. The root stands for none.
    let mut loop_of = vec![Region::ROOT; shader.value_count()];
    let mut outer_loop = vec![Region::ROOT; shader.regions.len()];
    let mut is_closed = vec![false; shader.regions.len()];
    let mut kept = vec![Value::UNDEF; shader.value_count()];
    let (mut current, mut order) = (Region::ROOT, Vec::with_capacity(shader.order.len()));
    for position in 0..shader.order.len() {
        let value = shader.order[position];
        for index in 0..shader.args(value).len() {
            let arg = shader.args(value)[index];
            let mut outermost = loop_of[arg.index()];
            if !is_closed[outermost.index()] {
                continue;
            }
            while is_closed[outer_loop[outermost.index()].index()] {
                outermost = outer_loop[outermost.index()];
            }
            if kept[arg.index()] == Value::UNDEF {
                kept[arg.index()] = keep(shader, arg);
            }
            let mut replacement = kept[arg.index()];
            // Later uses are further out, so the last loop to be named is the outermost.
            shader.set_imm(replacement, outermost.0);
            if shader[arg].ty == Type::BOOL {
                replacement = shader.create(
                    Op::ICmp,
                    Type::BOOL,
                    &[replacement, Value::ZERO],
                    Compare::Ne as u32,
                );
                order.push(replacement);
            }
            shader.args_mut(value)[index] = replacement;
        }
        order.push(value);
        loop_of[value.index()] = current;
        let (op, region) = (shader[value].op, Region(shader[value].imm));
        if op == Op::Loop {
            (outer_loop[region.index()], current) = (current, region);
        }
        if op == Op::End && region == current && region != Region::ROOT {
            (is_closed[region.index()], current) = (true, outer_loop[region.index()]);
        } else if matches!(op, Op::Loop | Op::End) {
            shader.region(region).phis().for_each(|phi| loop_of[phi.index()] = current);
        }
    }

    shader.order.clear();
    for value in order {
        shader.order.push(value);
        let region = Region(shader[value].imm);
        let has_phis = match shader[value].op {
            Op::Loop => true,
            Op::End => !shader.is_loop(region),
            _ => false,
        };
        for defined in
            has_phis.then(|| shader.region(region).phis()).into_iter().flatten().chain([value])
        {
            if let Some(&keep) = kept.get(defined.index()).filter(|&&keep| keep != Value::UNDEF) {
                let source = shader.args(keep)[0];
                shader
                    .order
                    .extend((source != defined).then_some(source).into_iter().chain([keep]));
            }
        }
    }
}

/// A boolean is kept as a number, since every iteration rewrites all the lanes of a mask.
fn keep(shader: &mut Shader, mut value: Value) -> Value {
    if shader[value].ty == Type::BOOL {
        let one = shader.create(Op::Const, Type::DWORD, &[], 1);
        value = shader.create(Op::Select, Type::DWORD, &[value, one, Value::ZERO], 0);
    }
    shader.create(Op::Keep, shader[value].ty, &[value], 0)
}
