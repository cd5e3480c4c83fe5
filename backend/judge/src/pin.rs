//! Rewrites SPIR-V to settle what Vulkan leaves open, so that two correct implementations must agree.

use std::cell::Cell;

use spirv::{Capability, Decoration, GlslStd450Op as Glsl, Op, StorageClass};
use wavesmith_core::pipeline::Pipeline;

/// `edit` gets the module's count of ids, and its instructions with their opcodes in word 0.
fn rewrite(pipeline: &mut Pipeline, edit: impl Fn(&mut u32, &mut Vec<Vec<u32>>)) {
    for shader in &mut pipeline.shaders {
        let mut words = crate::reflect::words(&shader.code);
        let body = words.split_off(5);
        let opcode_first = |own: &[u32]| [&[own[0] & 0xffff], &own[1..]].concat();
        let mut instructions = crate::reflect::instructions(&body).map(opcode_first).collect();
        edit(&mut words[3], &mut instructions);
        for mut instruction in instructions {
            instruction[0] |= (instruction.len() as u32) << 16;
            words.extend(instruction);
        }
        shader.code = words.into_iter().flat_map(u32::to_le_bytes).collect();
    }
}

/// Makes every derivative a fine one. A driver may choose, and lavapipe has no other kind.
pub fn pin_derivatives(pipeline: &mut Pipeline) {
    rewrite(pipeline, |_, instructions| {
        let all = Op::DPdx as u32..=Op::FwidthCoarse as u32;
        let derivatives = instructions.iter_mut().filter(|words| all.contains(&words[0]));
        let count = derivatives
            .map(|words| words[0] = Op::DPdxFine as u32 + (words[0] - all.start()) % 3)
            .count();
        if count > 0 {
            instructions
                .insert(0, vec![Op::Capability as u32, Capability::DerivativeControl as u32]);
        }
    });
}

/// Makes undefined values, and the first values of private variables and outputs, zero.
pub fn pin_undefined_values(pipeline: &mut Pipeline) {
    rewrite(pipeline, |bound, instructions| {
        let classes = [StorageClass::Function, StorageClass::Private, StorageClass::Output]
            .map(|class| class as u32);
        let (mut globals, mut code) = (Vec::<Vec<u32>>::new(), Vec::new());
        for mut words in instructions.drain(..) {
            let op = Op::from_u32(words[0]);
            if op == Some(Op::Undef) {
                globals.push(vec![Op::ConstantNull as u32, words[1], words[2]]);
                continue;
            } else if op == Some(Op::Variable) && words.len() == 4 && classes.contains(&words[3]) {
                let is_type =
                    |other: &&Vec<u32>| other.starts_with(&[Op::TypePointer as u32, words[1]]);
                let content =
                    globals.iter().find(is_type).expect("a variable has a pointer's type")[3];
                globals.push(vec![Op::ConstantNull as u32, content, *bound]);
                words.push(*bound);
                *bound += 1;
            }
            if op == Some(Op::Function) || !code.is_empty() { &mut code } else { &mut globals }
                .push(words);
        }
        *instructions = [globals, code].concat();
    });
}

/// Makes a hash such as `fract(1e4 * sin(x))` the same everywhere, and says whether there may be one.
/// Each sine becomes a fraction, and no product is fused with a sum.
pub fn pin_hashes(pipeline: &mut Pipeline) -> bool {
    let is_call = |words: &[u32], function: Glsl| {
        words[0] == Op::ExtInst as u32 && words[4] == function as u32
    };
    let found = Cell::new(false);
    rewrite(pipeline, |_, instructions| {
        let has = |function| instructions.iter().any(|words| is_call(words, function));
        if !(has(Glsl::Sin) && has(Glsl::Fract)) {
            return;
        }
        found.set(true);
        for words in instructions.iter_mut().filter(|words| is_call(words, Glsl::Sin)) {
            words[4] = Glsl::Fract as u32;
        }
        let arithmetic = [Op::FAdd, Op::FSub, Op::FMul].map(|op| op as u32);
        let exact = instructions.iter().filter(|words| arithmetic.contains(&words[0]));
        let exact: Vec<_> = exact
            .map(|words| vec![Op::Decorate as u32, words[2], Decoration::NoContraction as u32])
            .collect();
        let is_type = |words: &Vec<u32>| Op::from_u32(words[0]).is_some_and(|op| op.is_type());
        let first_type = instructions.iter().position(is_type).expect("a function has a type");
        instructions.splice(first_type..first_type, exact);
    });
    found.get()
}
